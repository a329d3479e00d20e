package gateway

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// maxTries counts the times that a request reaches a replica. The request itself may be what makes them fail.
const maxTries = 3

// upstream sends a request to the replica that the router chooses, and to another if that one fails before it has
// answered. The proxy writes nothing to the client until RoundTrip returns, so a retry never repeats a byte.
type upstream struct {
	*router
	transport *http.Transport
}

func newUpstream(r *router) upstream {
	return upstream{r, &http.Transport{
		// A lost node refuses nothing. These find it out.
		DialContext:         (&net.Dialer{Timeout: 2 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}}).DialContext,
		MaxIdleConnsPerHost: 512,
		// vLLM closes a connection that has been idle for 5 seconds.
		IdleConnTimeout:    4 * time.Second,
		DisableCompression: true,
	}}
}

func (u upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	c, ctx := callOf(r), r.Context()
	var failed []string
	for tries := 0; ; {
		replica, err := u.acquire(ctx, c, failed)
		if err != nil {
			return nil, err
		}
		out, url := *r, *r.URL
		url.Host, out.URL = replica, &url
		out.Body, out.ContentLength, out.TransferEncoding = io.NopCloser(bytes.NewReader(c.body)), int64(len(c.body)), nil
		if len(c.body) > smallBodyBytes {
			out.Body = &forgetful{c.body}
		}
		response, err := u.transport.RoundTrip(&out)
		if network, ok := errors.AsType[*net.OpError](err); !ok || network.Op != "dial" {
			tries++
		}
		if err == nil && (!isTemporary(response.StatusCode) || tries == maxTries) {
			response.Body = releasing{response.Body, func() { u.release(replica) }}
			return response, nil
		}
		if err == nil {
			_ = response.Body.Close()
		}
		u.release(replica)
		if ctx.Err() != nil || tries == maxTries {
			return nil, errors.Join(err, ctx.Err())
		}
		failed = append(failed, replica)
	}
}

func isTemporary(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

// The transport sends a bytes.Reader together with its headers, which is faster, but keeps it until the answer has ended.
const smallBodyBytes = 16 << 10

// forgetful lets go of a large body once it has been sent.
type forgetful struct{ rest []byte }

func (f *forgetful) Read(into []byte) (int, error) {
	size := copy(into, f.rest)
	if f.rest = f.rest[size:]; len(f.rest) == 0 {
		f.rest = nil
		return size, io.EOF
	}
	return size, nil
}

func (*forgetful) Close() error { return nil }

type releasing struct {
	io.ReadCloser
	release func()
}

func (r releasing) Close() error {
	r.release()
	return r.ReadCloser.Close()
}

// buffers are an eighth of the proxy's own, since each open stream keeps one.
type buffers struct{ pool sync.Pool }

const bufferBytes = 4096

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferBytes)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
