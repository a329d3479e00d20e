package gateway

import (
	"context"
	"net"
	"net/http"
	"runtime"
	"time"
)

// Serve answers on the listener until ctx ends. It then takes requests for drainFor longer, and returns when all have been answered.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener, drainFor time.Duration) error {
	// Go collects garbage whenever the heap has doubled, which is very often while the heap is small. This untouched
	// block spaces the collections out. A higher GOGC would too, but would multiply the memory of many open streams.
	defer runtime.KeepAlive(make([]byte, 24<<20))
	server := &http.Server{
		Handler: g, ReadHeaderTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10,
		// Google's load balancer reuses a connection for 600 seconds, and fails a request on one that has just been closed.
		IdleTimeout: 620 * time.Second,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	g.draining.Store(true)
	time.Sleep(drainFor)
	return server.Shutdown(context.WithoutCancel(ctx))
}
