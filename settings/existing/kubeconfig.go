package existing

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/words"
)

const kubeconfigKey, contextKey = "existingCluster.kubeconfig", "existingCluster.context"

type kubeconfigFile struct {
	APIVersion     string            `yaml:"apiVersion"`
	Kind           string            `yaml:"kind"`
	CurrentContext string            `yaml:"current-context"`
	Contexts       []kubeconfigEntry `yaml:"contexts"`
	Clusters       []kubeconfigEntry `yaml:"clusters"`
	Users          []kubeconfigEntry `yaml:"users"`
}

type kubeconfigEntry struct {
	Name    string         `yaml:"name"`
	Context map[string]any `yaml:"context,omitempty"`
	Cluster map[string]any `yaml:"cluster,omitempty"`
	User    map[string]any `yaml:"user,omitempty"`
}

func entryNamed(entries []kubeconfigEntry, name any) (kubeconfigEntry, bool) {
	i := slices.IndexFunc(entries, func(entry kubeconfigEntry) bool { return entry.Name == fmt.Sprint(name) })
	if i < 0 {
		return kubeconfigEntry{}, false
	}
	return entries[i], true
}

// readKubeconfig cuts a kubeconfig down to one context, so that no other cluster's keys reach the state.
// No message quotes the kubeconfig or a parser's error, since either may hold a private key.
func readKubeconfig(r *decode.Report, pathOrContents, contextName, namespace string) *Existing {
	contents, folder := kubeconfigContents(r, pathOrContents)
	var file kubeconfigFile
	if yaml.Unmarshal(contents, &file) != nil || len(file.Contexts) == 0 {
		r.Fail(kubeconfigKey, "is not a kubeconfig with a context; check it with kubectl config view --kubeconfig FILE")
	}
	if r.Failed(kubeconfigKey) {
		return nil
	}
	context, found := chooseContext(r, file.Contexts, contextName)
	if !found {
		return nil
	}
	cluster, _ := entryNamed(file.Clusters, context.Context["cluster"])
	user, hasUser := entryNamed(file.Users, context.Context["user"])
	if cluster.Cluster["server"] == nil || !hasUser {
		r.Fail(kubeconfigKey, "context %s names a cluster or user that the kubeconfig lacks; save it again", context.Name)
		return nil
	}
	inlineFile(r, cluster.Cluster, "certificate-authority", folder)
	inlineFile(r, user.User, "client-certificate", folder)
	inlineFile(r, user.User, "client-key", folder)
	context.Context["namespace"] = namespace

	minimal, err := yaml.Marshal(kubeconfigFile{
		APIVersion: "v1", Kind: "Config", CurrentContext: context.Name,
		Contexts: []kubeconfigEntry{context}, Clusters: []kubeconfigEntry{cluster}, Users: []kubeconfigEntry{user},
	})
	if err != nil {
		r.Fail(kubeconfigKey, "holds something that is not YAML; save it again")
	}
	// The CA certificate identifies a cluster best: its address can change, and many clusters are named "default".
	identity := cmp.Or(fieldText(cluster.Cluster, "certificate-authority-data"), fieldText(cluster.Cluster, "server"))
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(identity)))
	return &Existing{Name: cluster.Name, Identity: digest, Kubeconfig: decode.Secret(minimal)}
}

func fieldText(fields map[string]any, name string) string {
	text, _ := fields[name].(string)
	return text
}

// kubeconfigContents also returns the folder that the kubeconfig's own paths start from.
func kubeconfigContents(r *decode.Report, given string) (contents []byte, folder string) {
	if given == "" {
		r.Fail(kubeconfigKey, "is not set; give the path of a kubeconfig, or its contents. kubectl's current context is never used")
		return nil, ""
	}
	if strings.ContainsAny(given, "\n{") || strings.Contains(given, ": ") {
		r.WarnUnlessSecret(kubeconfigKey)
		return []byte(given), ""
	}
	path := given
	if rest, inHome := strings.CutPrefix(given, "~/"); inHome {
		home, _ := os.UserHomeDir()
		path = filepath.Join(home, rest)
	}
	contents, err := os.ReadFile(path)
	// A long value may be a mangled kubeconfig with a key in it, so only a short one is quoted in the message.
	if errors.Is(err, fs.ErrNotExist) && len(given) < 200 {
		r.Fail(kubeconfigKey, "there is no file %q; give a path from the project's folder, or the file's contents", given)
	} else if err != nil {
		r.Fail(kubeconfigKey, "cannot be read as a file (%v); give the path of a kubeconfig, or its contents", errors.Unwrap(err))
	}
	return contents, filepath.Dir(path)
}

// chooseContext ignores current-context, which changes whenever someone runs kubectl config use-context.
func chooseContext(r *decode.Report, contexts []kubeconfigEntry, name string) (kubeconfigEntry, bool) {
	if name == "" && len(contexts) == 1 {
		return contexts[0], true
	}
	var names []string
	for _, context := range contexts {
		names = append(names, context.Name)
	}
	context, found := entryNamed(contexts, name)
	if name == "" {
		r.Fail(contextKey, "is not set, and the kubeconfig has several; use %s", words.OneOf(names))
	} else if !found {
		r.Fail(contextKey, "%q is not in the kubeconfig; %s", name, words.Suggest(name, names))
	}
	return context, found && name != ""
}

// inlineFile replaces a field that names a file by the file's contents, so that the kubeconfig works from any folder or machine.
func inlineFile(r *decode.Report, fields map[string]any, name, folder string) {
	path := fieldText(fields, name)
	if path == "" {
		return
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	contents, err := os.ReadFile(path)
	if err != nil {
		r.Fail(kubeconfigKey, "its %s file cannot be read (%v); use the output of kubectl config view --minify --flatten", name, errors.Unwrap(err))
	}
	delete(fields, name)
	fields[name+"-data"] = base64.StdEncoding.EncodeToString(contents)
}
