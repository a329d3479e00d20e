//go:build e2e || bench

package tuningtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/images"
	"gke-gpu-platform/sandbox/kubelet"
	"gke-gpu-platform/sandbox/toolchain"
)

const (
	operatorName      = "modeltuning-operator"
	operatorNamespace = "modeltuning-system"
)

var (
	checkout, scratch, operatorBinary string

	rules struct{ Cluster, Namespace, Main, Own []rbacv1.PolicyRule }

	// An operator watches the whole cluster, so a control plane serves one test at a time.
	planes struct {
		sync.Mutex
		all, idle []*controlplane.Plane
	}

	create = metav1.CreateOptions{}
)

func TestMain(m *testing.M) {
	err := prepare()
	if err == nil {
		m.Run()
	}
	for _, plane := range planes.all {
		err = errors.Join(err, plane.Stop())
	}
	if err = errors.Join(err, os.RemoveAll(scratch)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func prepare() (err error) {
	if checkout, err = toolchain.Checkout(); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "tuningtest"); err != nil {
		return err
	}
	operatorBinary = filepath.Join(scratch, "operator")
	if err := images.BuildOperator(context.Background(), checkout, operatorBinary); err != nil {
		return err
	}
	return readJSON("workloads/tuning/operator_rules.json", &rules)
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(filepath.Join(checkout, path))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func borrowPlane(t *testing.T) (plane *controlplane.Plane) {
	planes.Lock()
	if n := len(planes.idle); n > 0 {
		plane, planes.idle = planes.idle[n-1], planes.idle[:n-1]
	}
	planes.Unlock()
	if plane == nil {
		plane = startPlane(t)
	}
	t.Cleanup(func() {
		planes.Lock()
		defer planes.Unlock()
		planes.idle = append(planes.idle, plane)
	})
	return plane
}

// startPlane gives a control plane with the CRD and the operator's identity, as the stack makes them.
func startPlane(t *testing.T) *controlplane.Plane {
	ctx := context.Background()
	dir, err := os.MkdirTemp(scratch, "plane")
	require.NoError(t, err)
	plane, err := controlplane.Start(ctx, dir, controlplane.LocalPods{})
	require.NoError(t, err)
	planes.Lock()
	planes.all = append(planes.all, plane)
	planes.Unlock()
	defer func() {
		if t.Failed() { // Or each test would leave one running until the end.
			assert.NoError(t, plane.Stop())
		}
	}()

	go runKubelet(plane)

	crd := filepath.Join(checkout, "crds/modeltunings.yaml")
	for _, args := range [][]string{{"create", "-f", crd}, {"wait", "--for=condition=Established", "--timeout=2m", "-f", crd}} {
		output, err := kubectl(plane, "", args...)
		require.NoError(t, err, output)
	}
	// Discovery lists a kind a moment after it is established. kubectl keeps what it last found for hours.
	require.Eventually(t, func() bool {
		kinds, _ := kubectl(plane, "", "api-resources")
		return strings.Contains(kinds, "modeltunings")
	}, time.Minute, 200*time.Millisecond)
	client, named := plane.Client, metav1.ObjectMeta{Name: operatorName}
	must(t)(client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: operatorNamespace}}, create))
	must(t)(client.CoreV1().ServiceAccounts(operatorNamespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: named}, create))
	must(t)(client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named, Rules: rules.Cluster}, create))
	must(t)(client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named, Subjects: operatorSubject, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: operatorName},
	}, create))
	grant(t, plane, operatorNamespace, rules.Own)
	return plane
}

// runKubelet runs the operator's pods and Kueue's, and serves logs, until the tests end.
func runKubelet(plane *controlplane.Plane) {
	err := kubelet.Run(context.Background(), kubelet.Options{
		Plane: plane, Runtime: kubelet.Plain{APIServer: plane.Config.Host},
		Pull: func(ctx context.Context, pod *corev1.Pod, _ string) (kubelet.Image, error) {
			if controlplane.IsKueue(pod) {
				return images.Kueue(ctx)
			}
			return kubelet.Image{Entrypoint: []string{operatorBinary}}, nil
		},
	})
	fmt.Fprintln(os.Stderr, "the kubelet has ended:", err)
}

var operatorSubject = []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: operatorNamespace, Name: operatorName}}

func grant(t *testing.T, plane *controlplane.Plane, namespace string, granted []rbacv1.PolicyRule) {
	rbac, named := plane.Client.RbacV1(), metav1.ObjectMeta{Name: operatorName}
	must(t)(rbac.Roles(namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: named, Rules: granted}, create))
	must(t)(rbac.RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: named, Subjects: operatorSubject, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: operatorName},
	}, create))
}

// must checks a call whose first result is of no interest.
func must(t *testing.T) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}
}
