package kueue

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"gke-gpu-platform/workloads/internal/objects"
)

//go:generate go run ../../hack/genkueue

//go:embed *.yaml crds.json
var manifests embed.FS

// What a pod of Kueue must know of the manifests.
const (
	configMap, configFile = "kueue", "config.yaml"
	certSecret, certDir   = "kueue-webhook-server-cert", "/var/run/kueue-certs"
	healthPort            = 8081
)

func readManifest(s objects.Scope, file string) ([]byte, error) {
	const limit = "waitForPodsReady: {timeout: %dh}"
	text, err := manifests.ReadFile(file)
	return bytes.Replace(text, fmt.Appendf(nil, limit, 1), fmt.Appendf(nil, limit, hoursToStart(s)), 1), err
}

// hoursToStart is how long Kueue lets an admitted Job wait for its pods. It has one such limit for all Jobs. That must
// outlast a run's wait before it falls back, and a wait in Google's queue for a flex-start node.
func hoursToStart(s objects.Scope) int {
	if len(s.Plan.FlexStartPools()) > 0 {
		return 365 * 24
	}
	const marginSeconds = 600
	hours := 1
	for _, pool := range s.Plan.Pools {
		hours = max(hours, (pool.Fallback.Seconds+marginSeconds)/3600+1)
	}
	return hours
}

// configDigest changes with Kueue's config, which it reads only when it starts.
func configDigest(s objects.Scope) string {
	support, _ := readManifest(s, "support.yaml") // It is embedded.
	return fmt.Sprintf("%.8x", sha256.Sum256(support))
}

// registerManifests makes the objects after the operator, and returns those that Kueue's Deployment must follow. Where
// the cluster has a Kueue of its own, they are just the operator's rights. The order matters most when they are
// deleted, in reverse: Kueue is then gone before its CRDs, and the operator is still there to take the finalizers off
// their objects.
func registerManifests(s objects.Scope, install bool, operator pulumi.Resource) (last []pulumi.Resource, err error) {
	files := []string{"rights.yaml"}
	if install {
		files = append(files, "cleanup.yaml", "crds.json", "support.yaml")
	}
	last = []pulumi.Resource{operator}
	for _, file := range files {
		if last, err = registerFile(s, file, s.Options, pulumi.DependsOn(last)); err != nil {
			return nil, err
		}
	}
	return last, nil
}

func registerFile(
	s objects.Scope, file string, options ...pulumi.ResourceOption,
) (registered []pulumi.Resource, err error) {
	text, err := readManifest(s, file)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []map[string]any }
	if err := yaml.Unmarshal(text, &list); err != nil {
		return nil, err
	}
	for _, object := range list.Items {
		apiVersion, kind, metadata := object["apiVersion"].(string), object["kind"].(string), object["metadata"].(map[string]any)
		if !strings.Contains(apiVersion, "/") {
			apiVersion = "core/" + apiVersion
		}
		if kind == "CustomResourceDefinition" {
			metadata["annotations"] = map[string]any{"pulumi.com/waitFor": "condition=Established"}
		}
		own := options
		if kind == "Secret" { // A refresh reads the key that Kueue has put there.
			own = append(slices.Clone(options), pulumi.AdditionalSecretOutputs([]string{"data"}))
		}
		resource := &struct{ pulumi.CustomResourceState }{}
		if err := s.Ctx.RegisterResource("kubernetes:"+apiVersion+":"+kind, fmt.Sprint("kueue/", metadata["name"]), kubernetes.UntypedArgs(object), resource, own...); err != nil {
			return nil, err
		}
		registered = append(registered, resource)
	}
	return registered, nil
}
