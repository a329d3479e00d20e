package kubeconfig

import (
	"errors"
	"os/exec"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"
)

const (
	authPlugin  = "gke-gcloud-auth-plugin"
	installHint = "Install it with: gcloud components install " + authPlugin
)

// GKE is a cluster that the stack built.
type GKE struct {
	ID, Name, Endpoint pulumi.StringInput
	CACertificate      pulumi.StringInput // in base64
	Namespace          string
	Needs              []pulumi.Resource // what must exist for as long as any Kubernetes object does
}

// FindAuthPlugin checks that the plugin is installed. Without it, an update would fail only ten minutes in, at the first Kubernetes object.
func FindAuthPlugin() error {
	if _, err := exec.LookPath(authPlugin); err != nil {
		return errors.New(authPlugin + " is not on PATH, and pulumi up cannot reach the cluster without it. " + installHint)
	}
	return nil
}

// ForGKE reaches the cluster with the user's Google sign-in. The kubeconfig holds no token.
func ForGKE(ctx *pulumi.Context, cluster GKE) (*Access, error) {
	kubeconfig := pulumi.All(cluster.Name, cluster.Endpoint, cluster.CACertificate).ApplyT(func(values []any) (string, error) {
		return render(values[0].(string), values[1].(string), values[2].(string), cluster.Namespace)
	}).(pulumi.StringOutput)
	return newAccess(ctx, cluster.Name, cluster.ID, kubeconfig, cluster.Needs)
}

func render(name, endpoint, caCertificate, namespace string) (string, error) {
	type object = map[string]any
	named := func(kind string, fields object) []object { return []object{{"name": name, kind: fields}} }
	text, err := yaml.Marshal(object{
		"apiVersion":      "v1",
		"kind":            "Config",
		"current-context": name,
		"contexts":        named("context", object{"cluster": name, "user": name, "namespace": namespace}),
		"clusters":        named("cluster", object{"server": "https://" + endpoint, "certificate-authority-data": caCertificate}),
		"users": named("user", object{"exec": object{
			"apiVersion": "client.authentication.k8s.io/v1beta1",
			"command":    authPlugin,
			// These are the credentials that Pulumi's Google provider uses. In CI, gcloud itself is often not signed in.
			"args":               []string{"--use_application_default_credentials"},
			"installHint":        installHint,
			"provideClusterInfo": true,
		}}),
	})
	return string(text), err
}
