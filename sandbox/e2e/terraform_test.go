//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/harness"
	"gke-gpu-platform/sandbox/toolchain"
)

// This file turns the inputs of a Pulumi preview into a Terraform configuration, as Pulumi's bridge does, and runs OpenTofu on it.

type object = map[string]any

// planned is a resource in the JSON of a preview.
type planned struct {
	Type          string
	Inputs        object
	IgnoreChanges []string
}

// schema is a block of the provider's schema.
type schema struct {
	Attributes map[string]struct{ Type any }
	Blocks     map[string]struct{ Block schema } `json:"block_types"`
}

// The provider checks nothing in a block that holds an unknown value, so blocks get this instead.
const placeholder = "placeholder"

type tofu struct {
	t             *testing.T
	dir, endpoint string
	schemas       map[string]struct{ Block schema }
	unknownFields map[string]bool
}

func asJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func newTofu(t *testing.T, endpoint string) *tofu {
	f := &tofu{t: t, dir: t.TempDir(), endpoint: endpoint, unknownFields: map[string]bool{}}
	f.must("", "init", "-plugin-dir="+toolchain.GoogleProvider.Path("../plugins"))
	var all struct {
		Providers map[string]struct {
			Resources map[string]struct{ Block schema } `json:"resource_schemas"`
		} `json:"provider_schemas"`
	}
	require.NoError(t, json.Unmarshal([]byte(f.must("", "providers", "schema", "-json")), &all))
	f.schemas = all.Providers[googleSource].Resources
	return f
}

const googleSource = "registry.terraform.io/hashicorp/google"

func (f *tofu) run(resources string, args ...string) (string, error) {
	config := object{
		"terraform": object{"required_providers": object{"google": object{"source": googleSource}}},
		"provider":  object{"google": object{"access_token": "dummy", "project": harness.ProjectID, "container_custom_endpoint": f.endpoint + "/v1/"}},
	}
	if resources != "" {
		config["resource"] = json.RawMessage(resources)
	}
	text, err := json.MarshalIndent(config, "", " ") // An error quotes its whole line.
	require.NoError(f.t, err)
	require.NoError(f.t, os.WriteFile(filepath.Join(f.dir, "main.tf.json"), text, 0o600))
	ctx, cancel := context.WithTimeout(f.t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, toolchain.GoogleProvider.Path("tofu"), args...)
	cmd.Dir, cmd.Env = f.dir, []string{"HOME=" + f.dir, "CHECKPOINT_DISABLE=1", "TF_CLI_ARGS=-no-color", "TF_CLI_ARGS_apply=-parallelism=40"}
	// The mock refuses any other call at once. With no network at all, the provider would try it again for many minutes.
	cmd.Env, cmd.WaitDelay = append(cmd.Env, "HTTPS_PROXY="+f.endpoint), time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (f *tofu) must(resources string, args ...string) string {
	f.t.Helper()
	output, err := f.run(resources, args...)
	require.NoError(f.t, err, output[max(len(output)-8000, 0):])
	return output
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

func snakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(strings.NewReplacer("IAM", "Iam", "iAM", "iam").Replace(name), "${1}_$2"))
}

var irregularTypes = strings.NewReplacer("projects_", "project_", "serviceaccount_account", "service_account", "artifactregistry", "artifact_registry")

// convert returns the resources of all stacks, by type and name. unknown stands for a whole input that the preview does not know.
func (f *tofu) convert(stacks map[string][]planned, unknown string) object {
	all := object{}
	for stack, resources := range stacks {
		for i, r := range resources {
			module := strings.Split(r.Type, ":")[1]
			kind, name := "google_"+irregularTypes.Replace(snakeCase(strings.Replace(module, "/", "_", 1))), fmt.Sprint(stack, "-", i)
			require.NotEmpty(f.t, f.schemas[kind].Block.Attributes, "the provider has no %s", kind)
			body := f.block(r.Inputs, f.schemas[kind].Block, filepath.Base(module), unknown)
			switch kind {
			case "google_container_cluster":
				name = stack
			case "google_container_node_pool":
				body["cluster"] = "${google_container_cluster." + stack + ".id}"
			}
			ignored := []string{}
			for _, path := range r.IgnoreChanges {
				ignored = append(ignored, f.schemas[kind].Block.pathOf(strings.Split(path, ".")))
			}
			body["lifecycle"] = object{"ignore_changes": ignored}
			if all[kind] == nil {
				all[kind] = object{}
			}
			all[kind].(object)[name] = body
		}
	}
	return all
}

// nameOf returns "" for a field that the provider lacks. Pulumi puts the name of a repeated block in the plural.
func (s schema) nameOf(key string) string {
	name := snakeCase(key)
	for _, candidate := range []string{name, strings.TrimSuffix(name, "s"), strings.TrimSuffix(name, "es"), strings.TrimSuffix(name, "ies") + "y"} {
		_, isBlock := s.Blocks[candidate]
		if _, isAttribute := s.Attributes[candidate]; isBlock || isAttribute {
			return candidate
		}
	}
	return ""
}

func (s schema) pathOf(keys []string) string {
	name := s.nameOf(keys[0])
	if len(keys) == 1 {
		return name
	}
	return name + "[0]." + s.Blocks[name].Block.pathOf(keys[1:])
}

func withoutIgnoring(field, resources string) string {
	entry := `"[\w\[\].]*` + field + `"`
	return regexp.MustCompile(`("ignore_changes":\[(?:"[^"]*",)*?"[^"]*"),`+entry).ReplaceAllString(resources, "$1")
}

func asList(value any) []any {
	if list, isList := value.([]any); isList {
		return list
	}
	return []any{value}
}

func (f *tofu) block(inputs object, s schema, path, unknown string) object {
	body := object{}
	for key, value := range inputs {
		name := s.nameOf(key)
		switch inner, isBlock := s.Blocks[name]; {
		case strings.HasPrefix(key, "__"):
		case name == "":
			f.unknownFields[path+"."+key] = true
		case isBlock:
			blocks := []any{}
			for _, item := range asList(value) {
				blocks = append(blocks, f.block(item.(object), inner.Block, path+"."+key, placeholder))
			}
			body[name] = blocks
		case value == plugin.UnknownStringValue && s.Attributes[name].Type == "string":
			body[name] = unknown
		default:
			body[name] = f.attribute(value, s.Attributes[name].Type, path+"."+key)
		}
	}
	return body
}

// attribute takes a type as the schema gives it: a name, or a pair such as ["list", "string"].
func (f *tofu) attribute(value, kind any, path string) any {
	pair, isPair := kind.([]any)
	switch text, isText := value.(string); {
	case !isPair && isText:
		return strings.NewReplacer(plugin.UnknownStringValue, placeholder, "${", "$${", "%{", "%%{").Replace(text)
	case !isPair:
		return value
	case pair[0] == "map":
		entries := object{}
		for key, item := range value.(object) {
			entries[key] = f.attribute(item, pair[1], path)
		}
		return entries
	case pair[0] == "object":
		fields, s := object{}, schema{Attributes: map[string]struct{ Type any }{}}
		for name, kind := range pair[1].(object) {
			fields[name], s.Attributes[name] = nil, struct{ Type any }{kind}
		}
		for name, item := range f.block(value.(object), s, path, placeholder) {
			fields[name] = item
		}
		return fields
	}
	items := []any{}
	for _, item := range asList(value) {
		items = append(items, f.attribute(item, pair[1], path))
	}
	return items
}
