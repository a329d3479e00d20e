package settings

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

func (r *resolver) resolveSecrets() {
	r.plan.HFToken, r.plan.RegistryAuth, r.plan.RegistryLogins = r.credentials("", r.config.HFToken, r.config.RegistryAuth)
}

// credentials checks the keys hfToken and registryAuth of the stack, or of a team.
func (r *resolver) credentials(keyPrefix, hfToken, registryAuth string) (token, auth Secret, logins map[string]authn.Authenticator) {
	for _, key := range []string{keyPrefix + "hfToken", keyPrefix + "registryAuth"} {
		if r.GivenKeys[key] {
			r.warnUnlessSecret(key)
		}
	}
	if registryAuth != "" {
		logins = r.registryLogins(keyPrefix+"registryAuth", registryAuth)
	}
	return Secret(hfToken), Secret(registryAuth), logins
}

func (r *resolver) warnUnlessSecret(key string) {
	if !r.IsSecret(key) {
		r.Warn(key, "stands in the stack file as plain text; set it again with --secret")
	}
}

// warnOfSecretsThatShow warns of each key that was set with --secret but has no part that the stack can keep encrypted.
// Pulumi does not say which part of a section is the secret, so a section with both kinds of key passes.
func (r *resolver) warnOfSecretsThatShow(kept map[string]bool) {
	for _, key := range slices.Sorted(maps.Keys(r.SecretKeys)) {
		isRead := r.GivenKeys[key] || slices.Contains([]string{"gcp:project", "gcp:region", "gcp:zone"}, key)
		if r.SecretKeys[key] && isRead && !kept[key] {
			r.Warn(key, "cannot be kept secret: it names or shapes resources, so the state, the outputs and messages show it; set it again without --secret")
		}
	}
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
