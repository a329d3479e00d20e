package teams

import (
	"encoding/json"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"gke-gpu-platform/settings/internal/decode"
)

// credentials checks the keys hfToken and registryAuth of the stack, or of a team.
func (r *resolver) credentials(
	keyPrefix, hfToken, registryAuth string,
) (token, auth decode.Secret, logins map[string]authn.Authenticator) {
	for _, key := range []string{keyPrefix + "hfToken", keyPrefix + "registryAuth"} {
		if r.GivenKeys[key] {
			r.WarnUnlessSecret(key)
		}
	}
	if registryAuth != "" {
		logins = r.registryLogins(keyPrefix+"registryAuth", registryAuth)
	}
	return decode.Secret(hfToken), decode.Secret(registryAuth), logins
}

// registryLogins never quotes the parser's error, which may hold a password.
func (r *resolver) registryLogins(key, dockerConfig string) map[string]authn.Authenticator {
	var docker struct{ Auths map[string]authn.AuthConfig }
	if json.Unmarshal([]byte(dockerConfig), &docker) != nil {
		r.Fail(key, "is not a Docker config JSON in which each auth is USER:PASSWORD in base64; use the file that docker login writes")
	}
	logins := map[string]authn.Authenticator{}
	for address, login := range docker.Auths {
		if login.Auth+login.Password+login.IdentityToken == "" {
			continue
		}
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/")
		// Docker Hub has several names, which this turns into one. A pattern such as *.example.com does not parse, and stays as it is.
		if registry, err := name.NewRegistry(host); err == nil {
			host = registry.Name()
		}
		logins[host] = authn.FromConfig(login)
	}
	if len(logins) == 0 {
		r.Fail(key, "has no login under auths; a Docker config that only names a credential helper cannot be used in a cluster")
	}
	return logins
}
