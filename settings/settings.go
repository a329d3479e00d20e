// Package settings turns a stack's config into one checked, resolved Plan. It calls no cloud.
package settings

import (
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

type (
	// Problem is one thing wrong with the config.
	Problem = decode.Problem
	// Problems is the error that Resolve returns: everything that is wrong, at once.
	Problems = decode.Problems
)

// resolver carries a config through the checks, which fill in the plan as they go.
type resolver struct {
	*decode.Report
	config Config
	target target
	plan   Plan

	fitQuestions []fitQuestion
}

// Resolve checks the whole config. Its error is always Problems.
func Resolve(source Source) (*Plan, error) {
	r := &resolver{Report: &decode.Report{SecretKeys: map[string]bool{}, GivenKeys: map[string]bool{}}}
	googleKeys := r.decode(source)
	r.plan.Paused, r.plan.DeletionProtection = r.config.Paused, *r.config.DeletionProtection
	r.target = onGKE{r, source}
	if r.config.ExistingCluster != nil {
		r.target = onExistingCluster{r, googleKeys}
	}

	r.target.resolveCluster()
	r.plan.DefaultPool = r.config.DefaultPool
	r.warnNearSizeLimit(source)
	r.resolveSecrets()
	r.resolveLabels()
	r.resolveGateway()
	r.resolveWorkloads()
	r.checkNamesDiffer()
	r.target.checkCapacity()
	r.resolveNamespaces()
	r.checkRoomToWake()
	r.resolveTuning()
	r.checkFallbacksHold()
	r.resolveQueue()
	r.retireTeams()
	r.checkFit(source.Hub)
	// Pausing comes after those checks, so that a stack which can be paused can also be unpaused.
	if r.plan.Paused {
		r.plan.pause()
	}
	r.target.estimateCost()
	if len(r.Problems) > 0 {
		return nil, r.Problems
	}
	r.plan.Warnings = r.Warnings
	return &r.plan, nil
}

// decode fills r.config, and returns the given keys that only mean something on Google Cloud.
func (r *resolver) decode(source Source) []string {
	ours := decode.Fields(reflect.TypeFor[Config]())
	values, d := map[string]any{}, decode.Decoder{Report: r.Report, SetDefaults: setDefaults, AdviceOn: adviceOn}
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
	d.Decode(values, &r.config)
	r.warnOfSecretsThatShow(d.KeptSecret)
	return d.GoogleKeys
}

func setDefaults(section any) {
	if section, ok := section.(interface{ setDefaults() }); ok {
		section.setDefaults()
	}
}

func adviceOn(section any, name string) string {
	if section, ok := section.(interface{ adviceOn(name string) string }); ok {
		return section.adviceOn(name)
	}
	return ""
}
