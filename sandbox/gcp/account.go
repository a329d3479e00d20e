package gcp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/registry"
	"gke-gpu-platform/sandbox/workspace"
)

// account does, and refuses, what Google Cloud would. Its methods add computed properties to r.Props.
type account struct {
	workspace.Workspace
	// billingProject is the project whose quota the provider's calls use, if it names one.
	billingProject string
}

func (a account) create(ctx context.Context, r cloud.Resource) error {
	if err := a.waitWhileHeld(ctx, r.Type); err != nil {
		return err
	}
	if err := a.checkCreate(ctx, r); err != nil {
		return err
	}
	switch r.Type {
	case cloud.Cluster:
		return a.createCluster(ctx, r)
	case cloud.NodePool:
		return a.createPool(ctx, r)
	}
	fillFromID(r)
	return a.Cloud().Put(r)
}

// checkCreate refuses a name that is taken, and a resource that comes before what it needs.
func (a account) checkCreate(ctx context.Context, r cloud.Resource) error {
	all, listErr := a.Cloud().List("")
	faults, faultsErr := a.Cloud().Faults()
	if err := errors.Join(listErr, faultsErr); err != nil {
		return err
	}
	exists := func(resourceType, id string) bool {
		return slices.ContainsFunc(all, func(other cloud.Resource) bool {
			return other.Type == resourceType && (id == "" || other.ID == id)
		})
	}
	k, project := kinds[r.Type], r.Props.Text("project")
	switch {
	case slices.Contains(faults.ReadOnlyProjects, project):
		return fmt.Errorf("error 403: the caller has no permission to change project %q", project)
	case !k.mayExist && exists(r.Type, r.ID):
		return fmt.Errorf("error 409: %s already exists", r.ID)
	case k.api != "" && !exists(cloud.Service, project+"/"+k.api):
		return fmt.Errorf("error 403: %s is not enabled in project %q", k.api, project)
	case strings.HasPrefix(r.Props.Text("member"), "principal://") && !exists(cloud.Cluster, ""):
		return errors.New("error 400: the Workload Identity pool does not exist until a cluster does")
	case r.Props["condition"] != nil:
		return a.checkCondition(r.Props)
	case r.Type == cloud.Cluster:
		if err := a.checkClusterNetwork(r.Props, all); err != nil {
			return err
		}
	}
	return a.checkSettings(ctx, r, nil, all)
}

// checkSettings refuses what Google does in a creation and in an update alike. old is nil in a creation.
func (a account) checkSettings(ctx context.Context, r cloud.Resource, old cloud.Props, all []cloud.Resource) error {
	switch r.Type {
	case cloud.Cluster:
		return errors.Join(checkLabels(r.Props.Object("resourceLabels")), checkCluster(r.Props, old))
	case cloud.Subnetwork:
		return checkSubnet(r.Props)
	case cloud.Bucket, cloud.Repository, cloud.GlobalAddress:
		return checkLabels(r.Props.Object("labels"))
	case cloud.NotificationChannel:
		return checkLabels(r.Props.Object("userLabels"))
	case cloud.AlertPolicy:
		return errors.Join(checkLabels(r.Props.Object("userLabels")), a.checkAlertPolicy(ctx, r.Props, all))
	case cloud.Budget:
		return a.checkBudget(r.Props, all)
	case cloud.Dashboard:
		return storeDashboard(r.Props)
	}
	return nil
}

func (a account) checkCondition(binding cloud.Props) error {
	if binding.Text("condition.title") == "" || binding.Text("condition.expression") == "" {
		return errors.New("error 400: a condition needs a title and an expression")
	}
	// A bucket that the stand-in did not make is the user's own, of which it knows nothing.
	bucket, err := a.Cloud().Get(cloud.Bucket, binding.Text("bucket"))
	if bucket != nil && bucket["uniformBucketLevelAccess"] != true {
		return errors.New("error 412: to set IAM conditions in this bucket, enable uniform bucket-level access")
	}
	return err
}

func (a account) waitWhileHeld(ctx context.Context, resourceType string) error {
	marker := a.Cloud().HeldMarker(resourceType)
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		faults, err := a.Cloud().Faults()
		if err != nil || !slices.Contains(faults.HoldCreate, resourceType) {
			return true, err
		}
		return false, os.WriteFile(marker, nil, 0o600)
	})
}

func (a account) update(ctx context.Context, r cloud.Resource) error {
	old, err := a.Cloud().Get(r.Type, r.ID)
	if old == nil {
		return errors.Join(fmt.Errorf("error 404: %s was not found; run `pulumi refresh`", r.ID), err)
	}
	all, err := a.Cloud().List("")
	if err := errors.Join(err, a.checkSettings(ctx, r, old, all)); err != nil {
		return err
	}
	switch r.Type {
	case cloud.NodePool:
		err = a.fillPool(r.Props)
	case cloud.Cluster:
		err = a.installManagedPrometheus(ctx, r)
	}
	if err != nil {
		return err
	}
	return a.Cloud().Put(r)
}

func (a account) read(resourceType, id string) (cloud.Props, error) {
	props, err := a.Cloud().Get(resourceType, id)
	if props == nil || resourceType != cloud.Cluster {
		return props, err
	}
	// GKE turns this on by itself, some time after the cluster was made.
	props["enableL4IlbSubsetting"] = true
	// Once the first pool is gone, GKE reports another pool's settings as the cluster's.
	pools, err := a.Cloud().PoolsOf(id)
	if len(pools) > 0 {
		props["nodeConfig"] = pools[0].Props["nodeConfig"]
	}
	return props, err
}

func (a account) delete(ctx context.Context, r cloud.Resource) error {
	switch r.Type {
	case cloud.Cluster:
		return a.deleteCluster(r)
	case cloud.NodePool:
		return a.deletePool(ctx, r)
	case cloud.Service:
		if r.Props["disableOnDestroy"] == false {
			return nil
		}
	case cloud.Repository:
		images := fmt.Sprintf("%s-docker.pkg.dev/%s/%s/", r.Props["location"], r.Props["project"], r.Props["repositoryId"])
		if err := (registry.Registry{Cloud: a.Cloud()}).RemoveImages(images); err != nil {
			return err
		}
	case cloud.Network, cloud.Subnetwork, cloud.NotificationChannel:
		all, err := a.Cloud().List("")
		if err != nil {
			return err
		}
		for _, other := range all {
			if other.Props["network"] == r.ID || other.Props["subnetwork"] == r.ID || slices.Contains(other.Props.List("notificationChannels"), any(r.ID)) {
				return fmt.Errorf("error 400: %s is in use by %s", r.ID, other.ID)
			}
		}
	}
	return a.Cloud().Remove(r.Type, r.ID)
}
