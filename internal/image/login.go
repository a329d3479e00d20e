package image

import (
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/organizations"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// loginFor uses the Google provider's token for Artifact Registry, and else the user's docker login or registryAuth.
func loginFor(ctx *pulumi.Context, plan *settings.Plan, registry name.Registry) (authn.Authenticator, error) {
	if plan.Target().Kind == settings.GKE && strings.HasSuffix(registry.Name(), "-docker.pkg.dev") {
		// This is a plain call and not a Pulumi output, so the token is never stored in the state.
		client, err := organizations.GetClientConfig(ctx)
		if err != nil {
			return nil, err
		}
		return &authn.Basic{Username: "oauth2accesstoken", Password: client.AccessToken}, nil
	}
	// The user's own login comes first, because the one that the cluster pulls with is often read-only.
	login, err := authn.DefaultKeychain.Resolve(registry)
	if configured, found := plan.RegistryLogins[registry.Name()]; found && login == authn.Anonymous {
		return configured, nil
	}
	return login, err
}
