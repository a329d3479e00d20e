package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/cli/cluster"
	"gke-gpu-platform/internal/contract"
)

// snapshot is as much of the cluster as the user may see.
type snapshot struct {
	context string
	now     time.Time
	stack   *cluster.Stack // nil for a team's member
	// Without these two rights, a node's GPUs could be in use by pods that the user can't see.
	seesNodes, seesAllPods bool

	nodes       []corev1.Node
	pods        []corev1.Pod
	quotas      []corev1.ResourceQuota
	deployments []appsv1.Deployment
	plainJobs   []batchv1.Job
	runs        []v1.ModelTuning
}

// look sends all its requests at once.
func look(ctx context.Context, c *cluster.Cluster) (*snapshot, error) {
	s := &snapshot{context: c.Context, now: time.Now()}
	// Version 0 lets the API server answer from its cache.
	options := func(fields, labels string) metav1.ListOptions {
		return metav1.ListOptions{ResourceVersion: "0", FieldSelector: fields, LabelSelector: labels}
	}
	reads := []func() error{
		func() (err error) {
			s.stack, err = c.Stack(ctx)
			return err
		},
		func() error {
			list, err := c.CoreV1().Nodes().List(ctx, options("", ""))
			s.nodes, s.seesNodes = list.Items, err == nil
			return err
		},
		func() error {
			list, everywhere, err := cluster.Widest(c, func(namespace string) (*corev1.PodList, error) {
				return c.CoreV1().Pods(namespace).List(ctx, options("status.phase!=Succeeded,status.phase!=Failed", ""))
			})
			s.pods, s.seesAllPods = list.Items, everywhere
			return err
		},
		func() error {
			list, _, err := cluster.Widest(c, func(namespace string) (*corev1.ResourceQuotaList, error) {
				return c.CoreV1().ResourceQuotas(namespace).List(ctx, options("metadata.name="+contract.QuotaName, ""))
			})
			s.quotas = list.Items
			return err
		},
		func() error {
			list, _, err := cluster.Widest(c, func(namespace string) (*appsv1.DeploymentList, error) {
				return c.AppsV1().Deployments(namespace).List(ctx, options("", ""))
			})
			s.deployments = list.Items
			return err
		},
		func() error {
			list, _, err := cluster.Widest(c, func(namespace string) (*batchv1.JobList, error) {
				return c.BatchV1().Jobs(namespace).List(ctx, options("", contract.QueueLabel+",!"+contract.RunLabel))
			})
			s.plainJobs = list.Items
			return err
		},
		func() (err error) {
			s.runs, _, err = cluster.Widest(c, func(namespace string) ([]v1.ModelTuning, error) { return c.Runs(ctx, namespace) })
			return err
		},
	}
	results := make(chan error, len(reads))
	for _, read := range reads {
		go func() { results <- read() }()
	}
	var failure error
	for range reads {
		// A cluster without the CRD gives NotFound.
		if err := <-results; !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !errors.Is(err, cluster.ErrNoStack) {
			failure = cmp.Or(failure, err)
		}
	}
	switch {
	case failure != nil:
		return nil, failure
	case s.stack == nil && s.seesAllPods:
		return nil, cluster.ErrNoStack
	case s.stack == nil && len(s.quotas) == 0:
		return nil, fmt.Errorf("you can see nothing of a stack in namespace %s; choose your team's with kubectl config set-context --current --namespace TEAM", c.Namespace)
	}
	return s, nil
}
