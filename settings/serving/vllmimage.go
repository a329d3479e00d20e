package serving

import (
	"cmp"
	"path"
	"regexp"
	"strconv"
	"strings"

	"gke-gpu-platform/settings/workload"
)

// VLLMImage is what an image's name says of the vLLM in it.
type VLLMImage int

const (
	// OwnImage is any other image, or one of an older vLLM. It gets only the arguments that every release takes.
	OwnImage VLLMImage = iota
	// SomeVLLM is vLLM's own image, of a later release or pinned by its digest alone. Its launcher looks the release up.
	SomeVLLM
	// DefaultVLLM is the default image, from any registry and with or without a digest.
	DefaultVLLM
)

const defaultVLLMMinor = 30

var (
	// A mirror may join the publisher's name to the image's, or shorten it.
	vllmNamePattern = regexp.MustCompile(`^(vllm[-_])?vllm([-_]openai)?$`)
	vllmTagPattern  = regexp.MustCompile(`^v?(\d+)\.(\d+)\.(\d+)(-(x86_64|cu\d+|ubuntu\d+))*$`)
)

// classifyImage goes by the last part of the name, which is all that a copy in another registry keeps.
func classifyImage(image string) (kind VLLMImage, isOlderVLLM bool) {
	reference, digest, _ := strings.Cut(image, "@")
	name, tag, _ := strings.Cut(path.Base(reference), ":")
	release := vllmTagPattern.FindStringSubmatch(tag)
	switch {
	case !vllmNamePattern.MatchString(name):
		return OwnImage, false
	case tag == "" && digest != "":
		return SomeVLLM, false
	case release == nil:
		return OwnImage, false
	}
	number := func(part int) int { value, _ := strconv.Atoi(release[part]); return value }
	switch cmp.Or(number(1), cmp.Compare(number(2), defaultVLLMMinor), number(3)) {
	case -1:
		return OwnImage, true
	case 0:
		return DefaultVLLM, false
	}
	return SomeVLLM, false
}

// resolveImage warns of an image that may be a copy of vLLM's, whose name does not show it.
func (r *resolver) resolveImage(llm *LLM, image string) {
	var isOlderVLLM bool
	llm.VLLM, isOlderVLLM = classifyImage(image)
	if llm.VLLM == OwnImage && !isOlderVLLM && r.Gateway != nil && strings.Contains(image, "vllm") {
		r.Warn(llm.Key+".image", "is taken for an image of your own, so it serves no run's adapter and gets no time to finish its requests. "+
			"If it is a copy of vLLM's image, end its name in %s", path.Base(workload.DefaultLLMImage))
	}
}
