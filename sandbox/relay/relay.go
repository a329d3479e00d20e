// Package relay passes bytes between connections, for the sandbox's proxies.
package relay

import (
	"io"
	"net"
	"net/http"
)

// Join copies in both directions until the server has no more to say, and then closes both.
func Join(client io.ReadWriteCloser, server net.Conn) {
	go func() {
		_, err := io.Copy(server, client)
		// A client that has finished its request may still be waiting for the answer.
		if tcp, ok := server.(*net.TCPConn); ok && err == nil {
			_ = tcp.CloseWrite()
		} else {
			_ = server.Close()
		}
	}()
	_, _ = io.Copy(client, server)
	_, _ = client.Close(), server.Close()
}

// Serve joins each connection of the listener to one that dial makes, until the listener is closed.
func Serve(listener net.Listener, dial func() (net.Conn, error)) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			if server, err := dial(); err == nil {
				Join(client, server)
			} else {
				_ = client.Close()
			}
		}()
	}
}

// Tunnel answers an HTTP CONNECT request with a connection to the given address.
func Tunnel(w http.ResponseWriter, to string) {
	Connect(w, func() (net.Conn, error) { return net.Dial("tcp", to) })
}

// Connect answers an HTTP CONNECT request with the connection that dial makes.
func Connect(w http.ResponseWriter, dial func() (net.Conn, error)) {
	server, err := dial()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = server.Close()
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	Join(client, server)
}
