package gateway

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"
)

// A prompt whose tokens the model never reported counts one for this many bytes of its request.
const bytesPerToken = 4

// tokens is a count of a request's tokens.
type tokens struct{ prompt, completion float64 }

func tokensIn(usage gjson.Result) (t tokens) {
	usage.ForEach(func(key, count gjson.Result) bool {
		switch key.Str {
		// Anthropic's input_tokens leaves out what came from the cache.
		case "prompt_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens":
			t.prompt += max(count.Num, 0)
		case "completion_tokens", "output_tokens":
			t.completion += max(count.Num, 0)
		}
		return true
	})
	return t
}

// meter counts an answer's tokens as it passes, so that one which is cut short is counted too.
type meter struct {
	total tokens // the model's last word on the whole answer
	// byChoice has the running counts in a stream of chat or completions, which are for one choice at a time.
	byChoice map[int]tokens
	// deltas counts the events of the other streams, which report their tokens only at the end. An event is about one token.
	deltas float64
}

func (m *meter) noteChoice(index int, usage tokens) {
	if m.byChoice == nil {
		m.byChoice = map[int]tokens{}
	}
	m.byChoice[index] = usage
}

// count takes how many choices each prompt has.
func (m *meter) count(choicesPerPrompt int) tokens {
	if m.total != (tokens{}) || m.byChoice == nil {
		return tokens{m.total.prompt, cmp.Or(m.total.completion, m.deltas)}
	}
	var sum tokens
	seen := map[int]bool{}
	for index, choice := range m.byChoice {
		sum.completion += choice.completion
		if prompt := index / choicesPerPrompt; !seen[prompt] {
			seen[prompt], sum.prompt = true, sum.prompt+choice.prompt
		}
	}
	return sum
}

// tokensUsed estimates the prompt of a client that left before the model had reported it.
func (c *call) tokensUsed() tokens {
	used := c.meter.count(c.choicesPerPrompt)
	// A client that has stopped reading leaves the status at 200.
	hasLeft := c.status == clientLeft || c.status == http.StatusOK && !c.ended
	if used.prompt == 0 && hasLeft && c.reached {
		used.prompt = float64(c.estimatedPromptTokens())
	}
	return used
}

func (c *call) estimatedPromptTokens() int {
	estimate := c.size / bytesPerToken
	return min(estimate, cmp.Or(c.route.MaxModelLen, estimate))
}

var (
	usageKey = []byte(`"usage"`)
	// In a stream of responses or messages, the usage is inside one of these.
	envelopeKeys = [][]byte{[]byte(`"response"`), []byte(`"message"`)}
)

// usageFinder follows JSON that comes in pieces, and finds its member "usage". It minds the nesting, because a caller
// can put a member of that name further in: in a tool's schema or its arguments, which the answer repeats.
type usageFinder struct {
	depth                         int
	inString, escaped, inEnvelope bool
}

// find returns where the usage's key begins in the piece, and the usage. It must be whole there, which cutPiece sees to.
func (f *usageFinder) find(piece []byte) (start int, usage gjson.Result) {
	for i, char := range piece {
		switch {
		case f.escaped:
			f.escaped = false
		case f.inString:
			f.inString, f.escaped = char != '"', char == '\\'
		case char == '{' || char == '[':
			f.depth++
		case char == '}' || char == ']':
			f.depth--
		case char == '"':
			f.inString = true
			if f.depth == 1 {
				f.inEnvelope = bytes.HasPrefix(piece[i:], envelopeKeys[0]) || bytes.HasPrefix(piece[i:], envelopeKeys[1])
			}
			if (f.depth == 1 || f.depth == 2 && f.inEnvelope) && bytes.HasPrefix(piece[i:], usageKey) {
				if value, isKey := bytes.CutPrefix(piece[i+len(usageKey):], []byte(":")); isKey {
					// This path takes the first value, and ignores what follows it.
					if found := gjson.GetBytes(value[:min(len(value), maxUsageBytes)], "..0"); found.IsObject() {
						start, usage = i, found
					}
				}
			}
		}
	}
	return start, usage
}
