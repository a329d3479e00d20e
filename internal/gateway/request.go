package gateway

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"
)

// This much of each opening message decides which replica gets a conversation.
const prefixBytes = 1024

// The gateway asks for these in every stream of chat or completions, so that no caller can switch counting off.
const allUsage = `{"include_usage":true,"continuous_usage_stats":true}`

// request is what the gateway needs to know of a body.
type request struct {
	body  []byte
	size  int // the body's, which outlasts it
	model string
	// modelAt is where the model's name is in the body, with its quotes.
	modelAt [2]int
	// prefix is the same for all requests that begin alike.
	prefix uint64

	// streamsChoices is set for a stream of chat or completions. The other two say what its client has asked for.
	streamsChoices, wantsUsage, wantsRunningUsage bool
	choicesPerPrompt                              int
	maxTokens                                     int // 0 if the request sets no bound
	// ending takes the place of the body's last brace. It has the members that the gateway adds.
	ending string
}

// parse takes the salt that keeps the caller's prompts apart from other teams' in the prefix cache, or none.
func parse(path string, body []byte, salt string) (request, error) {
	// Windows' tools start a file with a byte order mark.
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	// gjson's own check recurses without a limit, so deep nesting would end the process.
	if !json.Valid(body) {
		cause := json.Unmarshal(body, &struct{}{})
		return request{}, refuse(http.StatusBadRequest, "invalid_json", "The body is not JSON: %v.", cause)
	}
	var model, opening, stream, options, choices, maxTokens, ownSalt gjson.Result
	places := map[string][][2]int{} // of the members that the gateway may replace
	// The body is read as a string without a copy, so it is changed only after the last look at it.
	// Of two equal keys the last counts, as in vLLM.
	gjson.Parse(unsafe.String(unsafe.SliceData(body), len(body))).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "model":
			model = value
		case "messages", "prompt", "input":
			opening = value
		case "stream":
			stream = value
		case "stream_options":
			options = value
			places["stream_options"] = append(places["stream_options"], [2]int{key.Index, value.Index + len(value.Raw)})
		case "n":
			choices = value
		case "max_tokens", "max_completion_tokens", "max_output_tokens":
			maxTokens = value
		case "cache_salt":
			ownSalt = value
			places["cache_salt"] = append(places["cache_salt"], [2]int{key.Index, value.Index + len(value.Raw)})
		}
		return true
	})
	if model.Str == "" {
		return request{}, refuse(http.StatusBadRequest, "missing_model", `The body must be an object whose "model" is a name from GET %s.`, modelsPath)
	}
	parsed := request{
		body: body, size: len(body), model: strings.Clone(model.Str), modelAt: [2]int{model.Index, model.Index + len(model.Raw)},
		prefix: prefixOf(model.Str, opening), choicesPerPrompt: int(max(choices.Int(), 1)),
		maxTokens: int(max(maxTokens.Int(), 0)), ending: "}",
	}
	if isTrue(stream) && (path == chatPath || path == completionsPath) {
		parsed.streamsChoices, parsed.wantsUsage = true, isTrue(options.Get("include_usage"))
		parsed.wantsRunningUsage = parsed.wantsUsage && isTrue(options.Get("continuous_usage_stats"))
		parsed.replace(places["stream_options"], `"stream_options":`+allUsage)
	}
	if salt != "" && !strings.HasSuffix(path, "tokenize") && !strings.HasSuffix(path, "count_tokens") {
		// A caller's own salt divides its team's part of the cache further, and can't lead out of it.
		if ownSalt.Str != "" {
			salt = hashOf(salt, ownSalt.Str)
		}
		parsed.replace(places["cache_salt"], `"cache_salt":"`+salt+`"`)
	}
	return parsed, nil
}

// isTrue reads a switch as vLLM does, which also takes 1 and words such as "yes".
func isTrue(value gjson.Result) bool {
	return value.Type == gjson.True || value.Num == 1 || slices.Contains([]string{"1", "on", "t", "true", "y", "yes"}, strings.ToLower(value.Str))
}

// replace puts a member at the body's end. It overwrites the client's own, and a comma beside each, with spaces,
// so that a large body is not copied.
func (r *request) replace(places [][2]int, member string) {
	for _, place := range places {
		start, end := place[0], place[1]
		if next := end + bytes.IndexAny(r.body[end:], ",}"); r.body[next] == ',' {
			end = next + 1
		} else {
			start = bytes.LastIndexByte(r.body[:start], ',')
		}
		for i := start; i < end; i++ {
			r.body[i] = ' '
		}
	}
	r.ending = "," + member + r.ending
}

// bodyFor returns the body and its length, with the ID in place of the model's name unless the ID is empty.
func (r *request) bodyFor(id string) (io.ReadCloser, int64) {
	name := r.body[r.modelAt[0]:r.modelAt[1]]
	if id != "" {
		name = strconv.AppendQuote(nil, id)
	}
	parts := net.Buffers{r.body[:r.modelAt[0]], name, r.body[r.modelAt[1] : len(r.body)-1], []byte(r.ending)}
	length := len(parts[0]) + len(parts[1]) + len(parts[2]) + len(parts[3])
	// The transport sends a bytes.Reader together with its headers, which is faster, but keeps it until the answer has
	// ended. net.Buffers lets go of each part once it has been sent.
	if length > smallBodyBytes {
		return io.NopCloser(&parts), int64(length)
	}
	return io.NopCloser(bytes.NewReader(slices.Concat(parts...))), int64(length)
}

// prefixOf hashes how a request begins. For a conversation that is the messages up to the user's first, which every later turn repeats.
func prefixOf(model string, opening gjson.Result) uint64 {
	var hash xxhash.Digest
	hash.Reset()
	add := func(text string) { _, _ = hash.WriteString(text[:min(len(text), prefixBytes)]) }
	add(model)
	if !opening.IsArray() {
		add(opening.Raw)
		return hash.Sum64()
	}
	items := 0
	opening.ForEach(func(_, item gjson.Result) bool {
		items++
		if !item.IsObject() { // A prompt may be a list of tokens or of texts.
			add(item.Raw)
			return items < 64
		}
		add(item.Get("content").Raw)
		return items < 8 && item.Get("role").Str != "user"
	})
	return hash.Sum64()
}
