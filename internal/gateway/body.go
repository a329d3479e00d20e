package gateway

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// Limits of one replica. docs/reference/gateway.md states them.
const (
	maxBodyBytes = 32 << 20
	// A body is kept until its answer begins, in case another replica must get it.
	maxBodyBytesInAll = 384 << 20
	bodyTimeout       = time.Minute
	// Up to this size, a body's memory is taken at once. That is no more than its connection costs anyway.
	smallBodyBytes = 16 << 10
)

var (
	errTooLarge = refuse(http.StatusRequestEntityTooLarge, "request_too_large", "The body is over the limit of %d MiB.", maxBodyBytes>>20)
	errBusy     = refuse(http.StatusTooManyRequests, "gateway_busy",
		"You, or this model's callers, have all the requests under way that fit in your share of the gateway's %d MiB.", maxBodyBytesInAll>>20).retryAfter(5)
)

// readBody counts only the bytes that have arrived, since declaring a length costs a caller nothing.
func (c *call) readBody(r *http.Request) (body []byte, err error) {
	if r.ContentLength > maxBodyBytes {
		return nil, errTooLarge
	}
	connection := http.NewResponseController(c.writer)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // Only a test's recorder has no deadlines.
	if r.ContentLength < 0 || r.ContentLength > smallBodyBytes {
		body, err = io.ReadAll(reserving{c, http.MaxBytesReader(c.writer, r.Body, maxBodyBytes)})
	} else {
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	} else if errors.Is(err, errBusy) {
		return nil, err
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "incomplete_body", "The body ended early, or took over %.0f seconds to arrive.", bodyTimeout.Seconds())
	}
	_ = connection.SetReadDeadline(time.Time{})
	return body, nil
}

func (c *call) reserve(size int) error {
	if !c.bodies.take(c.owner, size) {
		return errBusy
	}
	c.reserved += size
	return nil
}

// reserveFor counts the whole body against its model too, now that the model is known.
func (c *call) reserveFor(deployment string) error {
	c.unreserve()
	c.owner.model = deployment
	return c.reserve(c.size)
}

func (c *call) unreserve() {
	if c.reserved > 0 {
		c.bodies.giveBack(c.owner, c.reserved)
		c.reserved = 0
	}
}

func (c *call) dropBody() {
	c.unreserve()
	c.body = nil
}

// reserving takes from the budget as it reads.
type reserving struct {
	*call
	from io.Reader
}

func (r reserving) Read(into []byte) (int, error) {
	size, err := r.from.Read(into)
	if busy := r.reserve(size); busy != nil {
		return size, busy
	}
	return size, err
}
