package settings

import (
	"cmp"
	"strings"
)

// DefaultTrainerImage has the libraries that the built-in trainer needs.
const DefaultTrainerImage = "axolotlai/axolotl:0.18.0-py3.12-cu130-2.12.0"

// TuningConfig is the section tuning.
type TuningConfig struct {
	Enabled         *bool  `key:"enabled"`
	Sample          *bool  `key:"sample"`
	TrainerImage    string `key:"trainerImage" secret:"kept"`
	OperatorImage   string `key:"operatorImage" secret:"kept"`
	ImageRepository string `key:"imageRepository" secret:"kept"`
	KueueImage      string `key:"kueueImage" secret:"kept"`

	SampleSpec SampleConfig `key:"sampleSpec" secret:"kept"`
}

func (c *TuningConfig) setDefaults() {
	c.Enabled, c.Sample, c.TrainerImage = new(true), new(true), DefaultTrainerImage
	c.KueueImage = DefaultKueueImage
	c.SampleSpec.setDefaults()
}

func (r *resolver) resolveTuning() {
	given := r.config.Tuning
	if (!*given.Enabled || !*given.Sample) && r.GivenKeys["tuning.sampleSpec"] {
		r.Warn("tuning.sampleSpec", "has no effect while tuning.enabled or tuning.sample is false")
	}
	if !*given.Enabled {
		return
	}
	r.checkImage("tuning.trainerImage", given.TrainerImage)
	r.checkImage("tuning.operatorImage", given.OperatorImage)
	r.checkImage("tuning.imageRepository", given.ImageRepository)
	if repository := given.ImageRepository; repository != "" {
		if lastSlash := strings.LastIndex(repository, "/"); lastSlash < 0 || strings.ContainsAny(repository[lastSlash:], ":@") {
			r.Fail("tuning.imageRepository", "%q is not a repository; write REGISTRY/NAME with no tag, or set tuning.operatorImage to a finished image", repository)
		} else if given.OperatorImage != "" {
			r.Warn("tuning.imageRepository", "has no effect, since tuning.operatorImage is set")
		}
	}
	if r.plan.Target().Kind == ExistingCluster && given.OperatorImage == "" && given.ImageRepository == "" {
		r.Warn("tuning.imageRepository", "is not set, so the ModelTuning CRD is installed without its operator and no run will start; set it, or tuning.operatorImage")
		return
	}
	r.plan.Tuning = &Tuning{
		Sample: *given.Sample, HoldsSecret: r.IsSecret("tuning"),
		TrainerImage: given.TrainerImage, OperatorImage: given.OperatorImage, ImageRepository: given.ImageRepository,
	}
	sample := given.SampleSpec
	if *given.Sample {
		r.checkSample(sample)
		r.plan.Tuning.SampleSpec = r.sampleSpec(sample)
	}

	for _, pool := range r.plan.Pools {
		if !pool.tooOldForCUDA13() || given.TrainerImage != DefaultTrainerImage {
			continue
		}
		complain := r.Warn
		if *given.Sample && cmp.Or(sample.Pool, r.config.DefaultPool) == pool.Name && *sample.GPUs > 0 && sample.Image == "" {
			complain = r.Fail
		}
		complain("tuning.trainerImage", "the default, %s, needs a newer GPU than pool %s's %s; use a T4 or newer, set an image built on CUDA 12, or set tuning.enabled to false",
			DefaultTrainerImage, pool.Name, pool.GPU.Name)
	}
}
