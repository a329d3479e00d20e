package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// A client that reads nothing for this long is cut off, or its request would keep a GPU awake for ever.
const clientTimeout = 5 * time.Minute

// watchAnswer is called when a replica has begun to answer.
func (c *call) watchAnswer(response *http.Response) error {
	c.dropBody()
	c.status = response.StatusCode
	if c.status >= http.StatusBadRequest {
		return inOpenAIsShape(response)
	}
	a := &answer{ReadCloser: response.Body, call: c}
	if c.hideUsage && response.ContentLength < 0 {
		a.lines = bufio.NewReaderSize(response.Body, 1024)
	}
	response.Body = a
	return nil
}

// inOpenAIsShape passes on a model server's error if it has that shape. Otherwise it returns the error, to be given one.
func inOpenAIsShape(response *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if !gjson.GetBytes(text, "error.message").Exists() {
		return refuse(response.StatusCode, "model_error", "The model's server answered %s: %.500s", response.Status, bytes.TrimSpace(text))
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(text), response.Body), response.Body}
	return nil
}

// answer passes an answer on as it comes, and keeps its end for the token counts.
type answer struct {
	io.ReadCloser
	*call
	began bool

	lines    *bufio.Reader // nil unless an event must be left out
	unsent   []byte
	dropping bool
}

func (a *answer) Read(into []byte) (size int, err error) {
	if a.lines == nil {
		size, err = a.ReadCloser.Read(into)
		a.usage.add(into[:size])
	} else {
		size, err = a.readWithoutUsage(into)
	}
	now := time.Now()
	if !a.began {
		a.began = true
		a.metrics.firstByte.WithLabelValues(a.model, a.key).Observe(now.Sub(a.arrived).Seconds())
	}
	if err != nil && err != io.EOF {
		a.status = http.StatusBadGateway
		if errors.Is(err, context.Canceled) {
			a.status = clientLeft
		}
	}
	_ = http.NewResponseController(a.writer).SetWriteDeadline(now.Add(clientTimeout))
	return size, err
}

// readWithoutUsage leaves out the event with the token counts. It has no choices, which breaks a client that does not expect it.
func (a *answer) readWithoutUsage(into []byte) (size int, err error) {
	for size < len(into) {
		if len(a.unsent) == 0 {
			// What has been read goes out before any wait for more.
			if buffered, _ := a.lines.Peek(a.lines.Buffered()); size > 0 && !bytes.Contains(buffered, []byte("\n")) {
				break
			}
			if a.unsent, err = a.lines.ReadSlice('\n'); len(a.unsent) == 0 {
				return size, err
			}
			if err != nil && err != bufio.ErrBufferFull && err != io.EOF {
				return size, err
			}
			a.usage.add(a.unsent)
			if endsEvent := len(bytes.TrimSpace(a.unsent)) == 0; a.dropping || isUsageEvent(a.unsent) {
				a.unsent, a.dropping = nil, !endsEvent
			}
		}
		copied := copy(into[size:], a.unsent)
		size, a.unsent = size+copied, a.unsent[copied:]
	}
	return size, nil
}

// Inside a JSON string a quote is escaped, so no generated text can look like these keys.
var usageKey = []byte(`"usage":`)

func isUsageEvent(line []byte) bool {
	return bytes.Contains(line, usageKey) && (bytes.Contains(line, []byte(`"choices":[]`)) || bytes.Contains(line, []byte(`"choices": []`)))
}

// usageTail is the end of an answer, which is where every route puts the token counts.
type usageTail struct {
	bytes [768]byte
	size  int
}

func (u *usageTail) add(text []byte) {
	text = text[max(len(text)-len(u.bytes), 0):]
	kept := min(u.size, len(u.bytes)-len(text))
	copy(u.bytes[:], u.bytes[u.size-kept:u.size])
	u.size = kept + copy(u.bytes[kept:], text)
}

func (u *usageTail) tokens() (prompt, completion float64) {
	start := bytes.LastIndex(u.bytes[:u.size], usageKey)
	if start < 0 {
		return 0, 0
	}
	usage := gjson.ParseBytes(u.bytes[start+len(usageKey) : u.size])
	count := func(name, otherName string) float64 {
		return max(cmp.Or(usage.Get(name).Num, usage.Get(otherName).Num), 0)
	}
	return count("prompt_tokens", "input_tokens"), count("completion_tokens", "output_tokens")
}
