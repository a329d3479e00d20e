package serving

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings/internal/fit"
	"gke-gpu-platform/settings/internal/vllmargs"
	"gke-gpu-platform/settings/pools"
)

const (
	llmPort = "8000"
	// Without the gateway, an update of the only replica is an outage, which a long answer should not prolong by minutes.
	shutdownSecondsWithoutGateway = 60

	tensorParallel    = "--tensor-parallel-size"
	pipelineParallel  = "--pipeline-parallel-size"
	contextParallel   = "--prefill-context-parallel-size"
	dataParallel      = "--data-parallel-size"
	localDataParallel = "--data-parallel-size-local"
	servedName        = "--served-model-name"
	shutdownTimeout   = "--shutdown-timeout"
)

var (
	flagAndValuePattern = regexp.MustCompile(`^\s*(--?[A-Za-z][\w.-]*)\s+([^\s-].*)$`)
	looseFlagsPattern   = regexp.MustCompile(`^\s+--[a-z]|^--?[A-Za-z][\w.-]*(\s|=\S*\s+--[a-z])`)
	// Before 0.9, vLLM exits on a bfloat16 model that the GPU can't run. Later releases choose a type that suits both.
	vllmBefore09Pattern = regexp.MustCompile(`vllm[^/]*:v?0\.[0-8]\.`)
)

// vllmFlag is a flag that the user gave, with the config key of its place in args.
type vllmFlag struct {
	key, value string
	more       []string // the further values of a flag that takes several
}

// vllmFlags is keyed by each flag's full name, with hyphens.
type vllmFlags map[string]vllmFlag

// resolveServerArgs adds what the pool calls for, unless the user's own arguments set it. It returns all the flags.
func (r *resolver) resolveServerArgs(llm *LLM, given LLMConfig, pool *pools.Pool) vllmFlags {
	flags := r.readFlags(llm.Key, given.Args)
	r.checkServerIsReachable(flags)
	if flag, isGiven := flags["--model"]; isGiven {
		r.Fail(flag.key, "--model would give vLLM two models; remove it, and set %s.model to %q", llm.Key, flag.value)
	}

	args := []string{llm.Base}
	add := func(name, value string) {
		if _, isGiven := flags[name]; !isGiven {
			args, flags[name] = append(args, name+"="+value), vllmFlag{value: value}
		}
	}
	if len(llm.Names) > 0 {
		add(servedName, llm.Names[0])
	} else if path.IsAbs(llm.Base) {
		add(servedName, given.Model)
	}
	if size := r.tensorParallelSize(llm.Key, flags, llm.GPUs); size > 1 {
		add(tensorParallel, strconv.Itoa(size))
	}
	if capability := pool.GPU.ComputeCapability; capability > 0 && capability < fit.Bfloat16Capability && vllmBefore09Pattern.MatchString(given.Image) {
		add("--dtype", "half")
	}
	if pool.TimeSharing > 0 {
		// Time-sharing does not divide memory, and vLLM would take nearly all of it.
		add(memoryShareFlag, fmt.Sprintf("%.3f", 0.9/float64(pool.TimeSharing)))
	}
	// Older releases of vLLM would refuse these two flags.
	if before := len(args); llm.VLLM != OwnImage {
		// Without this flag, vLLM exits when the model's full context does not fit in GPU memory.
		add("--max-model-len", "auto")
		// Without this flag, vLLM aborts the requests in flight when its pod stops.
		llm.ShutdownSeconds = contract.LongestAnswerSeconds
		if r.Gateway == nil {
			llm.ShutdownSeconds = shutdownSecondsWithoutGateway
		}
		add(shutdownTimeout, strconv.Itoa(llm.ShutdownSeconds))
		llm.NewerFlags = slices.Clone(args[before:])
	}
	llm.ShutdownSeconds = r.flagNumber(flags, shutdownTimeout, 0, llm.ShutdownSeconds)
	llm.Args = append(args, given.Args...)
	// This comes last, since a key keeps only its first problem, and the checks above have better advice.
	if llm.VLLM == DefaultVLLM {
		for _, problem := range vllmargs.Check(given.Args) {
			r.Fail(fmt.Sprintf("%s.args[%d]", llm.Key, problem.Index), "%s", problem.Message)
		}
	}
	return flags
}

// readFlags reads arguments as vLLM does: a name may be shortened, a value follows = or is the next argument, and the last one counts.
func (r *resolver) readFlags(section string, args []string) vllmFlags {
	flags := vllmFlags{}
	for i, arg := range args {
		key := fmt.Sprintf("%s.args[%d]", section, i)
		switch parts := flagAndValuePattern.FindStringSubmatch(arg); {
		case parts != nil && !strings.Contains(parts[2], " -"):
			r.Fail(key, "%q would reach vLLM as one word; write %q, or give the flag and each value an item of its own", arg, parts[1]+"="+parts[2])
		case looseFlagsPattern.MatchString(arg):
			r.Fail(key, "%q would reach vLLM as one word, spaces included; give each flag an item of its own, as --FLAG=VALUE", arg)
		case vllmargs.IsFlag(arg):
			name, value, hasValue := strings.Cut(arg, "=")
			var more []string
			for next := i + 1; !hasValue && next < len(args) && !vllmargs.IsFlag(args[next]); next++ {
				more = append(more, args[next])
			}
			if len(more) > 0 {
				value, more = more[0], more[1:]
			}
			flags[vllmargs.FullName(name)] = vllmFlag{key, value, more}
		}
	}
	return flags
}

// flagNumber returns a flag's value as a whole number, or the fallback if the flag is absent or its value is refused.
func (r *resolver) flagNumber(flags vllmFlags, name string, least, fallback int) int {
	flag, isGiven := flags[name]
	if !isGiven {
		return fallback
	}
	number, err := strconv.ParseInt(strings.TrimSpace(flag.value), 10, 16)
	if err != nil || int(number) < least {
		r.Fail(flag.key, "%s takes a whole number from %d to 32767, not %q", name, least, flag.value)
		return fallback
	}
	return int(number)
}

// checkServerIsReachable refuses what would keep the probes and the Service from reaching vLLM, so that its pod never got ready.
func (r *resolver) checkServerIsReachable(flags vllmFlags) {
	const expected = "the probes and the Service use plain HTTP on port " + llmPort + " of the pod's address; remove it"
	if flag, isGiven := flags["--port"]; isGiven && flag.value != llmPort {
		r.Fail(flag.key, "with --port %q the pod would never be ready: %s", flag.value, expected)
	}
	if flag, isGiven := flags["--host"]; isGiven && !slices.Contains([]string{"0.0.0.0", "::", ""}, flag.value) {
		r.Fail(flag.key, "with --host %q the pod would never be ready: %s", flag.value, expected)
	}
	for _, name := range []string{"--uds", "--headless", "--ssl-certfile", "--ssl-keyfile"} {
		if flag, isGiven := flags[name]; isGiven {
			r.Fail(flag.key, "with %s the pod would never be ready: %s", name, expected)
		}
	}
}

// tensorParallelSize is the pod's GPUs divided by the parallel sizes in the user's flags. vLLM uses as many GPUs as the product of all sizes.
func (r *resolver) tensorParallelSize(section string, flags vllmFlags, gpus int) int {
	gpusKey := section + ".gpus"
	names := []string{tensorParallel, pipelineParallel, contextParallel, dataParallel}
	if _, isGiven := flags[localDataParallel]; isGiven {
		names[3] = localDataParallel
	}
	product, key := 1, ""
	var factors []string
	for _, name := range names {
		if flag, isGiven := flags[name]; isGiven {
			size := r.flagNumber(flags, name, 1, 1)
			product, key, factors = product*size, flag.key, append(factors, fmt.Sprintf("%s=%d", name, size))
		}
	}
	sizes := strings.Join(factors, " × ")
	_, tensorGiven := flags[tensorParallel]
	switch size := gpus / product; {
	case r.Failed(key):
	case product > gpus:
		r.Fail(key, "%q needs %d GPUs, but %s is %d; raise that, or lower the size", sizes, product, gpusKey, gpus)
	case tensorGiven && product < gpus:
		r.Warn(key, "%q leaves %d of the %d in %s idle; lower that, or remove %s", sizes, gpus-product, gpus, gpusKey, tensorParallel)
	case gpus%product != 0:
		r.Fail(key, "%q does not divide %s, which is %d; make that a multiple of %d, or change the size", sizes, gpusKey, gpus, product)
	default:
		if isPowerOfTwo := size&(size-1) == 0; !isPowerOfTwo {
			r.Warn(gpusKey, "vLLM exits unless %d divides the model's attention heads, which few models allow; use 2, 4 or 8, or split it by layers with %s=%d in %s.args",
				size, pipelineParallel, size*r.flagNumber(flags, pipelineParallel, 1, 1), section)
		}
		return size
	}
	return 1
}
