// Package tuning checks the keys of the ModelTuning operator and of the sample run.
package tuning

import (
	"cmp"
	"strings"

	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/teams"
	"gke-gpu-platform/settings/workload"
)

// DefaultTrainerImage has the libraries that the built-in trainer needs.
const DefaultTrainerImage = "axolotlai/axolotl:0.18.0-py3.12-cu130-2.12.0"

// Config is the section tuning.
type Config struct {
	Enabled         *bool  `key:"enabled"`
	Sample          *bool  `key:"sample"`
	TrainerImage    string `key:"trainerImage" secret:"kept"`
	OperatorImage   string `key:"operatorImage" secret:"kept"`
	ImageRepository string `key:"imageRepository" secret:"kept"`
	KueueImage      string `key:"kueueImage" secret:"kept"`

	SampleSpec SampleConfig `key:"sampleSpec" secret:"kept"`
}

// SetDefaults gives each key its default.
func (c *Config) SetDefaults() {
	c.Enabled, c.Sample, c.TrainerImage = new(true), new(true), DefaultTrainerImage
	c.KueueImage = teams.DefaultKueueImage
	c.SampleSpec.SetDefaults()
}

// HasOperator reports whether the stack runs the operator. An existing cluster needs a place to get its image from.
func (c Config) HasOperator(onGKE bool) bool {
	return *c.Enabled && (onGKE || c.OperatorImage+c.ImageRepository != "")
}

// Inputs is what the operator and the sample run must know of the rest of the stack.
type Inputs struct {
	OnGKE   bool
	Cluster workload.Cluster
	Main    teams.Namespace // where the sample runs
}

// Tuning is the operator. With neither an image nor a repository, the stack makes a repository.
type Tuning struct {
	Sample          bool
	SampleSpec      map[string]any // the sample run's whole spec; nil without Sample
	TrainerImage    string
	OperatorImage   string
	ImageRepository string
	HoldsSecret     bool // the images, the repository or the sample's spec may be secret
}

// Resolve checks the operator's images and the sample run. It returns nil when the stack runs no operator.
func Resolve(r *decode.Report, given Config, in Inputs) *Tuning {
	if (!*given.Enabled || !*given.Sample) && r.GivenKeys["tuning.sampleSpec"] {
		r.Warn("tuning.sampleSpec", "has no effect while tuning.enabled or tuning.sample is false")
	}
	if !*given.Enabled {
		return nil
	}
	check.Image(r, "tuning.trainerImage", given.TrainerImage)
	check.Image(r, "tuning.operatorImage", given.OperatorImage)
	check.Image(r, "tuning.imageRepository", given.ImageRepository)
	if repository := given.ImageRepository; repository != "" {
		if lastSlash := strings.LastIndex(repository, "/"); lastSlash < 0 || strings.ContainsAny(repository[lastSlash:], ":@") {
			r.Fail("tuning.imageRepository", "%q is not a repository; write REGISTRY/NAME with no tag, or set tuning.operatorImage to a finished image", repository)
		} else if given.OperatorImage != "" {
			r.Warn("tuning.imageRepository", "has no effect, since tuning.operatorImage is set")
		}
	}
	if !given.HasOperator(in.OnGKE) {
		r.Warn("tuning.imageRepository", "is not set, so the ModelTuning CRD is installed without its operator and no run will start; set it, or tuning.operatorImage")
		return nil
	}
	tuning := &Tuning{
		Sample: *given.Sample, HoldsSecret: r.IsSecret("tuning"),
		TrainerImage: given.TrainerImage, OperatorImage: given.OperatorImage, ImageRepository: given.ImageRepository,
	}
	sample := given.SampleSpec
	if *given.Sample {
		checkSample(r, sample, given.TrainerImage, in)
		tuning.SampleSpec = sampleSpec(r, sample)
	}

	for _, pool := range in.Cluster.Pools.All {
		if !pool.TooOldForCUDA13() || given.TrainerImage != DefaultTrainerImage {
			continue
		}
		complain := r.Warn
		if *given.Sample && cmp.Or(sample.Pool, in.Cluster.Pools.Default()) == pool.Name && *sample.GPUs > 0 &&
			sample.Image == "" {
			complain = r.Fail
		}
		complain("tuning.trainerImage", "the default, %s, needs a newer GPU than pool %s's %s; use a T4 or newer, set an image built on CUDA 12, or set tuning.enabled to false",
			DefaultTrainerImage, pool.Name, pool.GPU.Name)
	}
	return tuning
}
