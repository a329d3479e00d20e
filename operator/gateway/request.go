package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"
)

// Limits of one replica. docs/serving.md states them.
const (
	maxBodyBytes = 32 << 20
	// A body is kept until its answer begins, in case another replica must get it.
	maxBodyBytesInAll = 384 << 20
	bodyTimeout       = time.Minute
	// This much of each opening message decides which replica gets a conversation.
	prefixBytes = 1024
)

// request is what the gateway needs to know of a body.
type request struct {
	body  []byte
	model string
	// prefix is the same for all requests that begin alike.
	prefix uint64
	// hideUsage is set when the gateway, and not the client, has asked for a stream's token counts.
	hideUsage bool
}

var errTooLarge = refuse(http.StatusRequestEntityTooLarge, "request_too_large", "The body is over the limit of %d MiB.", maxBodyBytes>>20)

func (c *call) read(r *http.Request) (err error) {
	if r.ContentLength > maxBodyBytes {
		return errTooLarge
	}
	connection := http.NewResponseController(c.writer)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // Only a test's recorder has no deadlines.
	var body []byte
	if r.ContentLength < 0 {
		body, err = io.ReadAll(reserving{c, http.MaxBytesReader(c.writer, r.Body, maxBodyBytes)})
	} else if err = c.reserve(r.ContentLength); err == nil {
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	} else if _, isRefusal := errors.AsType[*refusal](err); isRefusal {
		return err
	} else if err != nil {
		return refuse(http.StatusBadRequest, "incomplete_body", "The body ended early, or took over %.0f seconds to arrive.", bodyTimeout.Seconds())
	}
	_ = connection.SetReadDeadline(time.Time{})
	c.request, err = parse(c.path, body)
	return err
}

func (c *call) reserve(size int64) error {
	c.reserved += size
	if c.bodyBytes.Add(size) > maxBodyBytesInAll {
		return refuse(http.StatusTooManyRequests, "gateway_busy", "The gateway has %d MiB of requests under way, which is its limit.", maxBodyBytesInAll>>20).retryAfter(5)
	}
	return nil
}

func (c *call) dropBody() {
	c.bodyBytes.Add(-c.reserved)
	c.body, c.reserved = nil, 0
}

// reserving reads a body whose length is not known beforehand.
type reserving struct {
	*call
	from io.Reader
}

func (r reserving) Read(into []byte) (int, error) {
	size, err := r.from.Read(into)
	if busy := r.reserve(int64(size)); busy != nil {
		return size, busy
	}
	return size, err
}

func parse(path string, body []byte) (request, error) {
	// Windows' tools start a file with a byte order mark.
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	// gjson's own check recurses without a limit, so deep nesting would end the process.
	if !json.Valid(body) {
		cause := json.Unmarshal(body, &struct{}{})
		return request{}, refuse(http.StatusBadRequest, "invalid_json", "The body is not JSON: %v.", cause)
	}
	var model, opening, stream, streamOptions gjson.Result
	// The body is never changed, so it can be read as a string without a copy. Of two equal keys the last counts, as in vLLM.
	gjson.Parse(unsafe.String(unsafe.SliceData(body), len(body))).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "model":
			model = value
		case "messages", "prompt", "input":
			opening = value
		case "stream":
			stream = value
		case "stream_options":
			streamOptions = value
		}
		return true
	})
	if model.Str == "" {
		return request{}, refuse(http.StatusBadRequest, "missing_model", `The body must be an object whose "model" is a name from GET %s.`, modelsPath)
	}
	parsed := request{body: body, model: strings.Clone(model.Str), prefix: prefixOf(model.Str, opening)}
	if stream.Type == gjson.True && !streamOptions.Exists() && (path == chatPath || path == completionsPath) {
		parsed.body, parsed.hideUsage = slices.Concat([]byte(`{"stream_options":{"include_usage":true},`), body[1:]), true
	}
	return parsed, nil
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
