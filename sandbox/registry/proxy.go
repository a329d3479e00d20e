package registry

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"k8s.io/client-go/util/keyutil"

	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/relay"
)

// Proxy starts an HTTP proxy on loopback that answers for every host with this registry, except for those in otherHosts.
// It forwards nothing itself, and runs until the process ends. The result is the environment that makes a Go program use the proxy.
func (r Registry) Proxy(otherHosts map[string]http.Handler) ([]string, error) {
	handler, err := r.Handler()
	if err != nil {
		return nil, err
	}
	authority, err := r.authority()
	if err != nil {
		return nil, err
	}
	secure, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			leaf, err := sign(&x509.Certificate{DNSNames: []string{hello.ServerName}}, authority.Leaf, authority.PrivateKey.(*ecdsa.PrivateKey))
			return &tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: authority.PrivateKey}, err
		},
	})
	if err != nil {
		return nil, err
	}
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodConnect {
			relay.Tunnel(w, secure.Addr().String())
			return
		}
		if other, found := otherHosts[request.Host]; found {
			other.ServeHTTP(w, request)
			return
		}
		handler.ServeHTTP(w, request)
	})}
	go func() { _ = server.Serve(secure) }()
	go func() { _ = server.Serve(plain) }()
	address := "http://" + plain.Addr().String()
	return []string{
		"HTTPS_PROXY=" + address, "HTTP_PROXY=" + address, "NO_PROXY=localhost", "SSL_CERT_FILE=" + r.path("authority.pem"),
	}, nil
}

// authority returns the certificate authority, made on first use. Only the sandbox's program trusts it.
func (r Registry) authority() (tls.Certificate, error) {
	file := r.path("authority.pem")
	unlock, err := process.Lock(file + ".lock")
	if err != nil {
		return tls.Certificate{}, err
	}
	defer unlock()
	if authority, err := tls.LoadX509KeyPair(file, file); err == nil {
		return authority, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "registry stand-in"}, IsCA: true, BasicConstraintsValid: true}
	certificate, signErr := sign(template, template, key)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), keyPEM...)
	if err := cmp.Or(signErr, keyErr, os.WriteFile(file, both, 0o600)); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(both, both)
}

func sign(template, parent *x509.Certificate, key *ecdsa.PrivateKey) ([]byte, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(10, 0, 0)
	return x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, key)
}
