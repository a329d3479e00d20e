package settings

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gke-gpu-platform/internal/hub"
	"gke-gpu-platform/settings/internal/decode"
)

// Source is a stack's config as the Pulumi engine hands it over.
type Source struct {
	Project, Stack string
	Values         map[string]string // by full key, such as "gcp:zone"
	SecretKeys     []string

	// OwnKeys are the top-level keys that the calling program reads itself, which are not refused as unknown.
	OwnKeys []string
	// Typed, unless nil, takes the place of the project's keys in Values. The gcp: keys still come from there.
	Typed *Config
	// Hub, unless nil, is asked for the served models' sizes, so that one which can't fit its GPUs is refused.
	Hub func(hub.Query) hub.Model
}

// read decodes the config, and also returns the given keys that only mean something on Google Cloud.
func (source Source) read(r *decode.Report) (config *Config, googleKeys []string) {
	ours := decode.Fields(reflect.TypeFor[Config]())
	values, d := map[string]any{}, decode.Decoder{Report: r, SetDefaults: setDefaults, AdviceOn: adviceOn}
	for _, key := range slices.Sorted(maps.Keys(source.Values)) {
		namespace, name, _ := strings.Cut(key, ":")
		_, isOurs := ours[name]
		secret := slices.Contains(source.SecretKeys, key)
		switch {
		case namespace != source.Project:
			r.SecretKeys[key] = secret
			if namespace == "gcp" {
				d.GoogleKeys = append(d.GoogleKeys, key)
			}
			if isOurs && namespace != "kubernetes" {
				r.Fail(key, "would be ignored, since its prefix is not this project's name; call it %s", name)
			}
		case slices.Contains(source.OwnKeys, name):
			r.SecretKeys[name] = secret
		case source.Typed == nil:
			values[name], r.SecretKeys[name] = source.Values[key], secret
		case isOurs:
			r.Fail(name, "would be ignored, since the program gives its config in Go; remove it, or have the program read it and name it as a key of its own")
		}
	}
	if source.Typed != nil {
		values = decode.Encode(source.Typed)
		// Go has no --secret, so the keys that hold credentials are always treated as if they had it.
		r.SecretKeys["hfToken"], r.SecretKeys["registryAuth"], r.SecretKeys["existingCluster"] = true, true, true
		r.SecretKeys["gateway"] = len(source.Typed.Gateway.APIKeys) > 0
		for _, team := range source.Typed.Teams {
			r.SecretKeys["teams"] = r.SecretKeys["teams"] || team.HFToken+team.RegistryAuth != "" || len(team.APIKeys) > 0
		}
	}
	config = &Config{}
	d.Decode(values, config)
	warnOfSecretsThatShow(r, d.KeptSecret)
	return config, d.GoogleKeys
}

func setDefaults(section any) {
	if section, ok := section.(interface{ SetDefaults() }); ok {
		section.SetDefaults()
	}
}

func adviceOn(section any, name string) string {
	if section, ok := section.(interface{ AdviceOn(name string) string }); ok {
		return section.AdviceOn(name)
	}
	return ""
}

// warnOfSecretsThatShow warns of each key that was set with --secret but has no part that the stack can keep encrypted.
// Pulumi does not say which part of a section is the secret, so a section with both kinds of key passes.
func warnOfSecretsThatShow(r *decode.Report, kept map[string]bool) {
	for _, key := range slices.Sorted(maps.Keys(r.SecretKeys)) {
		isRead := r.GivenKeys[key] || slices.Contains([]string{"gcp:project", "gcp:region", "gcp:zone"}, key)
		if r.SecretKeys[key] && isRead && !kept[key] {
			r.Warn(key, "cannot be kept secret: it names or shapes resources, so the state, the outputs and messages show it; set it again without --secret")
		}
	}
}

// Pulumi passes the whole config as JSON in one environment variable, and Linux refuses to start a program with a variable over 128 KiB.
const configLimitKiB, configWarningKiB = 128, 96

// warnNearSizeLimit warns early, because past the limit this program never starts and so cannot explain the error.
func warnNearSizeLimit(r *decode.Report, source Source) {
	encoded, _ := json.Marshal(source.Values)
	if len(encoded) < configWarningKiB<<10 {
		return
	}
	byLength := func(a, b string) int { return len(source.Values[a]) - len(source.Values[b]) }
	largest := slices.MaxFunc(slices.Sorted(maps.Keys(source.Values)), byLength)
	r.Warn(strings.TrimPrefix(largest, source.Project+":"),
		"is the largest key in a config of %d KiB; at %d KiB, Pulumi fails on Linux with 'argument list too long'. Put large values on the volume, or split the teams over stacks",
		len(encoded)>>10, configLimitKiB)
}
