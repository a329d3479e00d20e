package stacktest

import (
	"io"
	"net"
	"net/http"
	"strings"
)

// The program asks the Hub and Cloud Monitoring itself, past Pulumi's mocks. No test may let such a request out.
func init() { http.DefaultClient.Transport = loopbackOnly{} }

// loopbackOnly answers 403 for any other host, which the program does not try again.
type loopbackOnly struct{}

func (loopbackOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if net.ParseIP(request.URL.Hostname()).IsLoopback() {
		return http.DefaultTransport.RoundTrip(request)
	}
	refusal := io.NopCloser(strings.NewReader("a test may reach only loopback"))
	return &http.Response{StatusCode: http.StatusForbidden, Status: "403 Forbidden", Body: refusal, Request: request}, nil
}
