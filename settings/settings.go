// Package settings turns a stack's config into one checked, resolved Plan. It calls no cloud.
package settings

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Source is a stack's config as the Pulumi engine hands it over.
type Source struct {
	Project, Stack string
	Values         map[string]string // by full key, such as "gcp:zone"
	SecretKeys     []string
}

// resolver carries a config through the checks, which fill in the plan as they go.
type resolver struct {
	*report
	config config
	plan   Plan
}

// Resolve checks the whole config. Its error is always Problems.
func Resolve(source Source) (*Plan, error) {
	r := &resolver{report: &report{secretKeys: map[string]bool{}, givenKeys: map[string]bool{}}}
	googleKeys := r.decode(source)
	r.plan.Paused, r.plan.DeletionProtection = r.config.Paused, r.config.DeletionProtection

	if r.config.ExistingCluster != nil {
		r.resolveExistingCluster(googleKeys)
	} else {
		r.resolveGoogle(source)
		r.resolvePools()
	}
	r.warnNearSizeLimit(source)
	r.resolveSecrets()
	r.resolveWorkloads()
	r.resolveNamespaces()
	r.resolveTuning()
	// Pausing comes after those checks, so that a stack which can be paused can also be unpaused.
	if r.plan.Paused {
		r.plan.pause()
	}
	r.resolveCost()
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	r.plan.Warnings = r.warnings
	return &r.plan, nil
}

// decode reads the project's own keys, and returns those that only mean something on Google Cloud.
func (r *resolver) decode(source Source) []string {
	ours := keyedFields(reflect.TypeFor[config]())
	values, d := map[string]any{}, decoder{report: r.report, keptSecret: map[string]bool{}}
	for _, key := range slices.Sorted(maps.Keys(source.Values)) {
		namespace, name, _ := strings.Cut(key, ":")
		secret := slices.Contains(source.SecretKeys, key)
		if namespace == source.Project {
			values[name], r.secretKeys[name] = source.Values[key], secret
			continue
		}
		r.secretKeys[key] = secret
		if namespace == "gcp" {
			d.googleKeys = append(d.googleKeys, key)
		}
		if _, isOurs := ours[name]; isOurs && namespace != "kubernetes" {
			r.fail(key, "would be ignored, since its prefix is not this project's name; call it %s", name)
		}
	}
	d.decode("", values, reflect.ValueOf(&r.config).Elem(), "")
	r.warnOfSecretsThatShow(d.keptSecret)
	return d.googleKeys
}

// pause takes away everything that would keep a GPU node alive.
func (p *Plan) pause() {
	for i := range p.Pools {
		p.Pools[i].MinNodes, p.Pools[i].InitialNodesPerZone = 0, 0
	}
	if p.LLM != nil {
		p.LLM.Replicas = 0
	}
	if p.RL != nil {
		p.RL.Replicas = 0
	}
	p.GPUPod = nil
}
