package podnet

import (
	"cmp"
	"net"
	"net/http"
	"net/url"

	"gke-gpu-platform/sandbox/relay"
)

// ServeEgress stands in for Cloud NAT, so that pods can download models. It is a proxy for HTTPS, and
// returns the variables that make a program use it. If the user has a proxy of their own, connections are passed on to that.
func (n *Network) ServeEgress() (env []string, err error) {
	const address = Gateway + ":3128"
	listener, err := n.hub.listen(address)
	if err != nil {
		return nil, err
	}
	usersProxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: "example.com"}})
	if err != nil {
		return nil, err
	}
	proxy := url.URL{Scheme: "http", Host: address}
	if usersProxy != nil {
		proxy.Scheme, proxy.User = usersProxy.Scheme, usersProxy.User
		go relay.Serve(listener, func() (net.Conn, error) {
			return net.Dial("tcp", net.JoinHostPort(usersProxy.Hostname(), cmp.Or(usersProxy.Port(), usersProxy.Scheme)))
		})
	} else {
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				if request.Method != http.MethodConnect {
					http.Error(w, "the sandbox's pods reach the internet by HTTPS only", http.StatusMethodNotAllowed)
					return
				}
				relay.Tunnel(w, request.Host)
			}))
		}()
	}
	return []string{"HTTPS_PROXY=" + proxy.String(), "NO_PROXY=.svc,.cluster.local"}, nil
}
