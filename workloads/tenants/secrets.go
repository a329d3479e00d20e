package tenants

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/workloads/internal/objects"
)

// stackSecrets gives the main namespace the stack's token and registry login. A team gets neither, since its members
// can read every Secret in their namespace.
func stackSecrets(s objects.Scope, main *objects.Tenant) (err error) {
	if main.HFTokenSecret, err = s.Secret("hf-token", main.Ref, objects.HFToken(s.Plan.HFToken)); err != nil {
		return err
	}
	main.PullSecret, err = s.Secret("registry-auth", main.Ref, objects.RegistryAuth(s.Plan.RegistryAuth))
	return err
}

// teamSecrets gives a team its own token and registry login. The Secrets have fixed names, so that its members' own
// pods can name them and outlast a new value.
func teamSecrets(s objects.Scope, team *objects.Tenant) (made []pulumi.Resource, err error) {
	add := func(name string, contents objects.SecretContents) (pulumi.StringInput, error) {
		secret, err := s.NamedSecret(team.Resource(name), objects.Meta(team.Ref, "team-"+name), contents)
		if secret == nil {
			return nil, err
		}
		made = append(made, secret)
		// A new value deletes a Secret with a fixed name before it is made again. Pulumi would do the same to whatever
		// takes the name from the Secret's outputs, and deleting the operator stops every run.
		return pulumi.String("team-" + name), nil
	}
	if team.HFTokenSecret, err = add("hf-token", objects.HFToken(team.HFToken)); err != nil {
		return nil, err
	}
	team.PullSecret, err = add("registry-auth", objects.RegistryAuth(team.RegistryAuth))
	return made, err
}
