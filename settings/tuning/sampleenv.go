package tuning

import (
	"cmp"
	"fmt"
	"strings"

	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/decode"
)

// EnvVarConfig is a variable of the sample run, written as on a container.
type EnvVarConfig struct {
	Name      string           `key:"name"`
	Value     string           `key:"value" as:"verbatim"`
	ValueFrom *ValueFromConfig `key:"valueFrom"`
}

// ValueFromConfig says where a variable's value is kept.
type ValueFromConfig struct {
	SecretKeyRef    *KeyRefConfig `key:"secretKeyRef"`
	ConfigMapKeyRef *KeyRefConfig `key:"configMapKeyRef"`
}

// EnvFromConfig is a Secret or a ConfigMap whose keys become variables of the sample run.
type EnvFromConfig struct {
	Prefix       string     `key:"prefix"`
	SecretRef    *RefConfig `key:"secretRef"`
	ConfigMapRef *RefConfig `key:"configMapRef"`
}

// RefConfig names a Secret or a ConfigMap.
type RefConfig struct {
	Name     string `key:"name"`
	Optional bool   `key:"optional"`
}

// KeyRefConfig names one key of a Secret or a ConfigMap.
type KeyRefConfig struct {
	RefConfig
	Key string `key:"key"`
}

func checkSampleEnv(r *decode.Report, given SampleConfig) {
	seen := map[string]bool{}
	for i, variable := range given.Env {
		key, from := fmt.Sprintf("%senv[%d]", sampleKey, i), variable.ValueFrom
		switch name := variable.Name; {
		case !check.IsEnvName(name):
			r.Fail(key+".name", "%q is not a variable's name; use letters, digits and underscores, with no digit first", name)
		case strings.HasPrefix(name, "TUNING_") || strings.HasPrefix(name, "PET_"):
			r.Fail(key+".name", "the operator sets the variables that start with TUNING_ or PET_; use another name")
		case seen[name]:
			r.Fail(key+".name", "%q is given twice; keep one", name)
		case from != nil && (variable.Value != "" || !namesOneKey(from)):
			r.Fail(key, "needs a value, or else a valueFrom with one secretKeyRef or configMapKeyRef, which has a name and a key")
		}
		seen[variable.Name] = true
	}
	for i, source := range given.EnvFrom {
		if ref := onlyOne(source.SecretRef, source.ConfigMapRef); ref.Name == "" {
			r.Fail(fmt.Sprintf("%senvFrom[%d]", sampleKey, i), "needs one secretRef or configMapRef, with a name")
		}
	}
}

func namesOneKey(from *ValueFromConfig) bool {
	ref := onlyOne(from.SecretKeyRef, from.ConfigMapKeyRef)
	return ref.Name != "" && ref.Key != ""
}

// onlyOne returns the zero value unless exactly one of the two is set.
func onlyOne[Ref any](first, second *Ref) (only Ref) {
	if (first == nil) != (second == nil) {
		only = *cmp.Or(first, second)
	}
	return only
}
