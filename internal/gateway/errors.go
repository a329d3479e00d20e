package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
)

// clientLeft is the status under which the metrics count a request that its client gave up. The number is nginx's.
const clientLeft = 499

// refusal is an error that the client is told of.
type refusal struct {
	status        int
	code, message string
	retrySeconds  int
	isFinal       bool
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func (r *refusal) retryAfter(seconds int) *refusal {
	r.retrySeconds = seconds
	return r
}

// final marks an error that a retry can't mend. The official clients would otherwise send a request that gets 5xx twice more.
func (r *refusal) final() *refusal {
	r.isFinal = true
	return r
}

// fail answers with an error in OpenAI's shape.
func (c *call) fail(ctx context.Context, err error) {
	r, isRefusal := errors.AsType[*refusal](err)
	if !isRefusal && ctx.Err() != nil {
		c.status = clientLeft
		return
	}
	if !isRefusal {
		c.cause = err
		r = refuse(http.StatusBadGateway, "model_failed", "The model's server failed before it answered, %d times.", maxTries).final()
	}
	kind := "invalid_request_error"
	switch {
	case r.status == http.StatusUnauthorized:
		c.writer.Header().Set("WWW-Authenticate", "Bearer")
	case r.status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case r.status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	if r.retrySeconds > 0 {
		c.writer.Header().Set("Retry-After", strconv.Itoa(r.retrySeconds))
	}
	if r.isFinal {
		c.writer.Header().Set("X-Should-Retry", "false")
	}
	c.reply(r.status, map[string]any{"error": map[string]any{"message": r.message, "type": kind, "param": nil, "code": r.code}})
}

func (c *call) reply(status int, body any) {
	c.status = status
	c.writer.Header().Set("Content-Type", "application/json")
	c.writer.WriteHeader(status)
	_ = json.NewEncoder(c.writer).Encode(body) // It fails only if the client has left.
}
