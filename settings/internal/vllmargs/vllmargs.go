// Package vllmargs finds the arguments at which vLLM 0.30 would exit. sandbox/vllm/list_flags.py makes flags.json from
// vLLM's source, and a test gives testdata/cases.json to both this package and real vLLM.
package vllmargs

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gke-gpu-platform/settings/internal/words"
)

//go:embed flags.json
var flagsFile []byte

// flag is an entry of flags.json.
type flag struct {
	name           string // the full one, which for a switch may start with --no-
	Type, Nargs    string
	Choices        []any
	Keys           []string // of a JSON object
	Registered     []string // the names that it takes without a plugin
	Nullable       bool
	Gt, Ge, Lt, Le *float64
}

// flags has every flag under each of its spellings.
var flags = sync.OnceValue(func() map[string]flag {
	var listed map[string]flag
	if err := json.Unmarshal(flagsFile, &listed); err != nil {
		panic(err)
	}
	all := map[string]flag{}
	for spellings, f := range listed {
		f.name, _, _ = strings.Cut(spellings, " ")
		for spelling := range strings.FieldsSeq(spellings) {
			all[spelling] = f
		}
		if f.Type == "switch" {
			f.name = "--no-" + f.name[2:]
			all[f.name] = f
		}
	}
	return all
})

var flagPattern = regexp.MustCompile(`^--?[A-Za-z]`)

// IsFlag tells a flag from a value, which may be a negative number.
func IsFlag(word string) bool { return flagPattern.MatchString(word) }

// lookUp returns the flags that a spelling could mean. vLLM takes an underscore for a hyphen, and any start of a name.
func lookUp(spelling string) (found []flag) {
	spelling = strings.ReplaceAll(spelling, "_", "-")
	if f, exists := flags()[spelling]; exists {
		return []flag{f}
	}
	for _, name := range slices.Sorted(maps.Keys(flags())) {
		if strings.HasPrefix(name, spelling) {
			found = append(found, flags()[name])
		}
	}
	return found
}

// FullName spells a flag out. It returns one that this release lacks as it is, but with hyphens.
func FullName(spelling string) string {
	if found := lookUp(spelling); len(found) == 1 {
		return found[0].name
	}
	return strings.ReplaceAll(spelling, "_", "-")
}

// Problem is what is wrong with one of the arguments. The user's own text is quoted in it, so that a secret can be hidden.
type Problem struct {
	Index   int
	Message string
}

// use is one flag in the arguments, with its values.
type use struct {
	flag
	index  int
	keys   []string // as in --compilation-config.mode
	values []string
}

// Check takes the arguments that follow the model.
func Check(args []string) (problems []Problem) {
	fail := func(index int, format string, values ...any) {
		problems = append(problems, Problem{index, fmt.Sprintf(format, values...)})
	}
	given := map[string]use{}
	for i := 0; i < len(args); {
		next := i + 1
		for next < len(args) && !IsFlag(args[next]) {
			next++
		}
		u, refusal := read(args[i], args[i+1:next])
		switch u.index = i; {
		case !IsFlag(args[i]):
			fail(i, "%q follows no flag, and vLLM would exit; give only flags and their values, since the stack adds serve and the model", args[i])
		case refusal != "":
			fail(i, "%s", refusal)
		default:
			taken := len(u.values)
			if _, _, isJoined := splitFlag(args[i]); isJoined {
				taken = 0
			}
			if stray := i + 1 + taken; stray < next {
				fail(stray, "%q follows %s, which takes no further value, and vLLM would exit; remove it", args[stray], u.name)
			} else if refusal := u.checkValues(); refusal != "" {
				fail(i, "%s", refusal)
			}
			given[u.name] = u
		}
		i = next
	}
	checkTogether(given, fail)
	return problems
}

var shortWithValue = regexp.MustCompile(`^(-[Oqnr])=?([^=]+)$`)

// splitFlag parts --flag=value, and also -O3.
func splitFlag(word string) (spelling, value string, isJoined bool) {
	if parts := shortWithValue.FindStringSubmatch(word); parts != nil {
		spelling, value, isJoined = parts[1], parts[2], true
	} else {
		spelling, value, isJoined = strings.Cut(word, "=")
	}
	if spelling == "-O" {
		spelling = "--optimization-level"
	}
	return spelling, value, isJoined
}

// read gives a flag as many of the following words as it takes.
func read(word string, following []string) (u use, refusal string) {
	spelling, value, isJoined := splitFlag(word)
	path := strings.Split(strings.TrimSuffix(spelling, "+"), ".")
	switch found := lookUp(path[0]); len(found) {
	case 0:
		advice := "remove it"
		if nearest, plausible := words.Nearest(path[0], slices.Sorted(maps.Keys(flags()))); plausible {
			advice = "remove it, or did you mean " + nearest + "?"
		}
		return u, fmt.Sprintf("the image's vLLM has no flag %q, and would exit; %s", path[0], advice)
	case 1:
		u.flag, u.keys = found[0], path[1:]
	default:
		return u, fmt.Sprintf("%q could mean %s or %s, and vLLM would exit; write the flag out", path[0], found[0].name, found[1].name)
	}
	isSwitch := u.Type == "switch" || u.Type == "on"
	switch {
	case isSwitch && (isJoined || len(u.keys) > 0):
		return u, u.name + " takes no value, and vLLM would exit; give the flag alone, or its --no- form"
	case isSwitch:
	case isJoined:
		u.values = []string{value}
	case len(following) == 0 && u.Nargs != "?":
		return u, u.name + " needs a value, and vLLM would exit without one"
	case u.Nargs == "+":
		u.values = following
	default:
		u.values = following[:min(len(following), 1)]
	}
	return u, ""
}

func checkTogether(given map[string]use, fail func(int, string, ...any)) {
	has := func(name string) bool { _, found := given[name]; return found }
	// A config file may have the other half of any pair.
	if has("--config") {
		return
	}
	if u, found := given["--enable-log-outputs"]; found && !has("--enable-log-requests") {
		fail(u.index, "vLLM exits on --enable-log-outputs without --enable-log-requests; add that")
	}
	if u, found := given["--enable-per-request-metrics"]; found && has("--disable-log-stats") {
		fail(u.index, "vLLM exits on --enable-per-request-metrics with --disable-log-stats; remove either")
	}
	if u, found := given["--max-cpu-loras"]; found && u.number() > 0 && u.number() < given["--max-loras"].number() {
		fail(u.index, "vLLM exits if --max-cpu-loras is below --max-loras; raise it")
	}
	for _, pair := range [][2]string{{"--tool-call-parser", "--tool-parser-plugin"}, {"--reasoning-parser", "--reasoning-parser-plugin"}} {
		if u, found := given[pair[0]]; found && !has(pair[1]) && u.values[0] != "" && !slices.Contains(u.Registered, u.values[0]) {
			fail(u.index, "vLLM has no %s called %q, and would exit; %s", u.name, u.values[0], words.Suggest(u.values[0], u.Registered))
		}
	}
}
