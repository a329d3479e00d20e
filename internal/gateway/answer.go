package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// A client that reads nothing for this long is cut off, or its request would keep a GPU awake for ever.
	clientTimeout = 5 * time.Minute
	// The longest usage, that of a response, is about 400 bytes.
	maxUsageBytes = 1024
)

// watchAnswer is called when a replica has begun to answer.
func (c *call) watchAnswer(response *http.Response) error {
	c.dropBody()
	c.status = response.StatusCode
	if c.servedBy != "" {
		c.writer.Header().Set("X-Served-By", c.servedBy)
	}
	if c.status >= http.StatusBadRequest {
		return c.passError(response)
	}
	a := &answer{Closer: response.Body, call: c, isStream: isStream(response), buffer: c.buffers.Get(), pieces: bufio.NewScanner(response.Body)}
	a.pieces.Buffer(a.buffer, len(a.buffer))
	a.pieces.Split(a.cutPiece)
	response.Body = a
	if c.id == "" {
		return nil
	}
	// The ID must reach no caller, since vLLM answers whoever has it.
	quoted := strconv.AppendQuote(nil, c.model)
	a.privateID, a.publicName = []byte(c.id), quoted[1:len(quoted)-1]
	// The name changes the length. The proxy is quicker with an answer whose length it knows, so a short one is read first.
	if length := response.ContentLength; length >= 0 && length < bufferBytes {
		a.readPiece()
		setLength(response, len(a.unsent))
		return a.pieces.Err()
	}
	response.ContentLength = -1
	response.Header.Del("Content-Length")
	return nil
}

func isStream(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
}

func setLength(response *http.Response, length int) {
	response.ContentLength = int64(length)
	response.Header.Set("Content-Length", strconv.Itoa(length))
}

// passError passes on a model server's error if it has OpenAI's shape. Otherwise it returns the error, to be given one.
func (c *call) passError(response *http.Response) error {
	text, _ := io.ReadAll(response.Body) // The upstream has read it already.
	if c.id != "" {
		text = bytes.ReplaceAll(text, []byte(c.id), []byte(c.model))
	}
	switch {
	case response.StatusCode == http.StatusNotFound && gjson.GetBytes(text, "detail").Str == "Not Found":
		return refuse(http.StatusNotFound, "unsupported_route", "The model %s does not serve %s. A model either writes text, embeds or ranks.", c.model, c.path)
	case !gjson.GetBytes(text, "error.message").Exists():
		return refuse(response.StatusCode, "model_error", "The model's server answered %s: %.500s", response.Status, bytes.TrimSpace(text))
	}
	response.Body = io.NopCloser(bytes.NewReader(text))
	setLength(response, len(text))
	return nil
}

// answer passes an answer on as it comes, in bounded memory. It counts the tokens, takes out the counts that only the
// gateway has asked for, and gives an adapter its public name back.
type answer struct {
	io.Closer
	*call
	isStream              bool
	privateID, publicName []byte

	buffer []byte
	pieces *bufio.Scanner
	finder usageFinder
	unsent []byte
	began  bool
	// Of the event that is being read:
	midLine, dropping bool
	choice            int
}

// cutPiece ends a piece at the end of a line of a stream. A longer piece ends where it parts neither a usage nor an ID.
func (a *answer) cutPiece(data []byte, atEnd bool) (size int, piece []byte, err error) {
	if size = len(data); !atEnd {
		size = 0
		if a.isStream {
			size = bytes.LastIndexByte(data, '\n') + 1
		}
	}
	if size == 0 && len(data) == len(a.buffer) {
		head := len(data) - maxUsageBytes
		tail := data[head:]
		if usage := bytes.Index(tail, usageKey); usage >= 0 {
			tail = tail[:usage]
		}
		// Both come shortly after a comma.
		if size = bytes.LastIndexByte(tail, ','); size < 0 {
			size = len(tail)
		}
		size += head
	}
	if size == 0 {
		return 0, nil, nil
	}
	return size, data[:size], nil
}

func (a *answer) Read(into []byte) (size int, err error) {
	for len(a.unsent) == 0 && a.readPiece() {
	}
	now := time.Now()
	if !a.began {
		a.began = true
		a.metrics.firstByte.WithLabelValues(a.route.Model).Observe(now.Sub(a.arrived).Seconds())
	}
	_ = http.NewResponseController(a.writer).SetWriteDeadline(now.Add(clientTimeout))
	if size = copy(into, a.unsent); size > 0 {
		a.unsent = a.unsent[size:]
		return size, nil
	}
	if err = a.pieces.Err(); err == nil {
		a.ended = true
		return 0, io.EOF
	}
	a.status = http.StatusBadGateway
	if errors.Is(err, context.Canceled) {
		a.status = clientLeft
	}
	return 0, err
}

// readPiece returns false at the end. The piece is edited in place where that only shortens it.
func (a *answer) readPiece() bool {
	if !a.pieces.Scan() {
		return false
	}
	a.unsent = a.pieces.Bytes()
	if a.isStream {
		kept := a.unsent[:0]
		for line := range bytes.Lines(a.unsent) {
			kept = a.appendLine(kept, line)
		}
		a.unsent = kept
	} else if _, usage := a.finder.find(a.unsent); usage.Exists() {
		a.meter.total = tokensIn(usage)
	}
	if a.privateID != nil {
		a.unsent = bytes.ReplaceAll(a.unsent, a.privateID, a.publicName)
	}
	return true
}

// appendLine takes one line of a stream, or a part of a long one.
func (a *answer) appendLine(kept, line []byte) []byte {
	if !a.midLine {
		a.finder = usageFinder{}
		if a.dropping { // This is the empty line that ends the event.
			a.dropping = false
			return kept
		} else if bytes.HasPrefix(line, []byte("event:")) && bytes.HasSuffix(bytes.TrimSpace(line), []byte("delta")) {
			a.meter.deltas++
		} else if a.streamsChoices {
			a.choice = choiceOf(line)
		}
	}
	a.midLine = line[len(line)-1] != '\n'
	start, usage := a.finder.find(line)
	switch {
	case !usage.Exists():
	case a.streamsChoices && a.choice >= 0:
		a.meter.noteChoice(a.choice, tokensIn(usage))
		if comma := bytes.LastIndexByte(line[:start], ','); comma >= 0 && !a.wantsRunningUsage {
			end := start + bytes.Index(line[start:], []byte(usage.Raw)) + len(usage.Raw)
			return append(append(kept, line[:comma]...), line[end:]...)
		}
	default:
		now := tokensIn(usage)
		a.meter.total = tokens{max(now.prompt, a.meter.total.prompt), now.completion}
		// This event has no choices, which breaks a client that does not expect it.
		if a.dropping = a.streamsChoices && !a.wantsUsage; a.dropping {
			return kept
		}
	}
	return append(kept, line...)
}

// choiceOf returns the index of the choice that an event is about, or -1 if it has none. It needs only the event's start.
func choiceOf(line []byte) (index int) {
	_, choices, _ := bytes.Cut(line, []byte(`"choices":`))
	if !bytes.HasPrefix(bytes.TrimLeft(choices, " ["), []byte("{")) {
		return -1
	}
	_, digits, _ := bytes.Cut(choices, []byte(`"index":`))
	return int(gjson.ParseBytes(digits[:min(len(digits), 8)]).Num)
}

func (a *answer) Close() error {
	if a.buffer != nil {
		a.buffers.Put(a.buffer)
		a.buffer, a.unsent = nil, nil
	}
	return a.Closer.Close()
}
