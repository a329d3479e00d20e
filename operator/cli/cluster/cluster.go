// Package cluster reads a deployed stack for `make status` and `make verify`, with a kubeconfig and nothing else.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/platform"
)

// Cluster is the one that kubectl points at.
type Cluster struct {
	kubernetes.Interface
	Config *rest.Config
	// Context is the kubeconfig's current one, and Namespace is that context's.
	Context, Namespace string
}

// Connect reads the kubeconfig as kubectl does. It sends no request.
func Connect() (*Cluster, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("kubectl points at no cluster; run pulumi stack output kubeconfig --show-secrets > kubeconfig.yaml, and set KUBECONFIG to that file")
	} else if err != nil {
		return nil, err
	}
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1
	raw, rawErr := loader.RawConfig()
	namespace, _, namespaceErr := loader.Namespace()
	client, err := kubernetes.NewForConfig(config)
	return &Cluster{client, config, raw.CurrentContext, namespace}, errors.Join(rawErr, namespaceErr, err)
}

// Widest lists in every namespace or, for someone who may not, in their own. It reports whether it listed in every one.
func Widest[List any](c *Cluster, list func(namespace string) (List, error)) (found List, everywhere bool, err error) {
	if found, err = list(metav1.NamespaceAll); !apierrors.IsForbidden(err) {
		return found, true, err
	}
	found, err = list(c.Namespace)
	return found, false, err
}

// Stack is the overview that the stack has left in its main namespace.
type Stack struct {
	platform.Overview
	Namespace string
}

// ErrNoStack means that no overview was found.
var ErrNoStack = errors.New("found no stack of this release; run pulumi up, or check that kubectl points at the stack's cluster with an administrator's rights")

// Stack finds the overview.
func (c *Cluster) Stack(ctx context.Context) (*Stack, error) {
	// A member could make such a ConfigMap too, so only a main namespace's counts.
	namespaces, err := c.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: platform.MainLabel})
	if apierrors.IsForbidden(err) {
		namespaces.Items = []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}}
	} else if err != nil {
		return nil, err
	}
	var found []corev1.ConfigMap
	for _, namespace := range namespaces.Items {
		list, err := c.CoreV1().ConfigMaps(namespace.Name).List(ctx, metav1.ListOptions{LabelSelector: platform.OverviewLabel})
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		found = append(found, list.Items...)
	}
	if len(found) == 0 {
		return nil, ErrNoStack
	}
	// During an update there are two.
	newest := slices.MaxFunc(found, func(a, b corev1.ConfigMap) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	stack := &Stack{Namespace: newest.Namespace}
	if err := json.Unmarshal([]byte(newest.Data[platform.OverviewKey]), &stack.Overview); err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s is damaged; delete it, and run pulumi up --refresh: %w", newest.Namespace, newest.Name, err)
	}
	return stack, nil
}

// Runs lists the ModelTunings of one namespace, or of all.
func (c *Cluster) Runs(ctx context.Context, namespace string) ([]v1.ModelTuning, error) {
	request := c.CoreV1().RESTClient().Get().AbsPath("/apis", v1.GroupVersion.String()).NamespaceIfScoped(namespace, namespace != "").Resource("modeltunings")
	body, err := request.SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list v1.ModelTuningList
	err = json.Unmarshal(body, &list)
	return list.Items, err
}
