// Package cloud is what stands in for a Google Cloud account: one file for each resource, and the
// faults that a test has switched on.
package cloud

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gke-gpu-platform/sandbox/process"
)

// MonitoringHost is where Cloud Monitoring's API is.
const MonitoringHost = "monitoring.googleapis.com"

// The resource types that the stand-in knows.
const (
	Service        = "gcp:projects/service:Service"
	ProjectMember  = "gcp:projects/iAMMember:IAMMember"
	Network        = "gcp:compute/network:Network"
	Subnetwork     = "gcp:compute/subnetwork:Subnetwork"
	Router         = "gcp:compute/router:Router"
	RouterNat      = "gcp:compute/routerNat:RouterNat"
	ServiceAccount = "gcp:serviceaccount/account:Account"
	Cluster        = "gcp:container/cluster:Cluster"
	NodePool       = "gcp:container/nodePool:NodePool"
	Bucket         = "gcp:storage/bucket:Bucket"
	BucketMember   = "gcp:storage/bucketIAMMember:BucketIAMMember"
	Repository     = "gcp:artifactregistry/repository:Repository"

	SubnetworkMember    = "gcp:compute/subnetworkIAMMember:SubnetworkIAMMember"
	Dashboard           = "gcp:monitoring/dashboard:Dashboard"
	AlertPolicy         = "gcp:monitoring/alertPolicy:AlertPolicy"
	NotificationChannel = "gcp:monitoring/notificationChannel:NotificationChannel"
	Budget              = "gcp:billing/budget:Budget"
	GlobalAddress       = "gcp:compute/globalAddress:GlobalAddress"
	Certificate         = "gcp:compute/managedSslCertificate:ManagedSslCertificate"
)

// AccessToken is what the stand-in hands out for Google's OAuth token, and its registry accepts.
const AccessToken = "sandbox-stand-in-access-token"

// Resource is one thing in the cloud.
type Resource struct {
	Type  string
	ID    string
	Props Props
	// Stack is the name of the Pulumi stack that made it.
	Stack string
	// Status is Provisioning or Failed for a cluster or pool that is not complete, and otherwise empty.
	Status string
}

// GKE's words for a cluster or pool that is not running.
const (
	Provisioning = "PROVISIONING"
	Failed       = "ERROR"
)

// Faults are the ways in which a test can make the cloud misbehave.
type Faults struct {
	// ClusterFails makes the creation of a cluster fail. As on GKE, the cluster stays.
	ClusterFails bool
	// PoolFails lists GPU types whose node pools fail to be created. As on GKE, the pool stays, one node short.
	PoolFails []string
	// PoolStaysEmpty lists GPU types whose node pools are created but get no new node.
	PoolStaysEmpty []string
	// ZonesOutOfStock lists zones in which no pool with GPUs gets a new node.
	ZonesOutOfStock []string
	// HoldCreate lists resource types whose creation waits for as long as they are listed.
	HoldCreate []string
	// ReadOnlyProjects lists projects in which nothing may be created, such as a Shared VPC's host.
	ReadOnlyProjects []string
	// IdleSeconds, unless 0, is how long the autoscaler keeps an empty node.
	IdleSeconds int
	// FlexWaitSeconds, unless 0, is how long a flex-start node that is in stock takes to come.
	FlexWaitSeconds int
	// FlexNodeSeconds, unless 0, is how long a new flex-start node lasts, whatever its class asks for.
	FlexNodeSeconds int
}

// Cloud is a folder of resources. Several processes may use it at once.
type Cloud struct{ Dir string }

// Put creates or overwrites a resource.
func (c Cloud) Put(r Resource) error { return process.WriteJSON(c.file(r.Type, r.ID), r) }

// Get returns a resource's properties, or nil if there is no such resource.
func (c Cloud) Get(resourceType, id string) (Props, error) {
	var r Resource
	err := process.ReadJSON(c.file(resourceType, id), &r)
	return r.Props, err
}

// Remove deletes a resource, if it is there.
func (c Cloud) Remove(resourceType, id string) error { return os.RemoveAll(c.file(resourceType, id)) }

// List returns the resources of one type or, given "", of every type.
func (c Cloud) List(resourceType string) ([]Resource, error) {
	entries, err := os.ReadDir(filepath.Join(c.Dir, "resources"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var resources []Resource
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" || !strings.HasPrefix(entry.Name(), shortName(resourceType)) {
			continue
		}
		var r Resource
		if err := process.ReadJSON(filepath.Join(c.Dir, "resources", entry.Name()), &r); err != nil {
			return nil, err
		}
		if r.ID != "" && (resourceType == "" || r.Type == resourceType) {
			resources = append(resources, r)
		}
	}
	slices.SortFunc(resources, func(a, b Resource) int { return strings.Compare(a.Type+a.ID, b.Type+b.ID) })
	return resources, nil
}

// PoolsOf returns the node pools of a cluster.
func (c Cloud) PoolsOf(clusterID string) ([]Resource, error) {
	pools, err := c.List(NodePool)
	return slices.DeleteFunc(pools, func(pool Resource) bool { return pool.Props["cluster"] != clusterID }), err
}

// Faults returns the faults that are switched on.
func (c Cloud) Faults() (faults Faults, err error) {
	err = process.ReadJSON(filepath.Join(c.Dir, "faults.json"), &faults)
	return faults, err
}

// SetFaults switches these faults on, and all others off.
func (c Cloud) SetFaults(faults Faults) error {
	return process.WriteJSON(filepath.Join(c.Dir, "faults.json"), faults)
}

// HeldMarker is a file that exists while a creation of this type is waiting.
func (c Cloud) HeldMarker(resourceType string) string {
	return filepath.Join(c.Dir, "held-"+shortName(resourceType))
}

func (c Cloud) file(resourceType, id string) string {
	return filepath.Join(c.Dir, "resources", fmt.Sprintf("%s-%.8x.json", shortName(resourceType), sha256.Sum256([]byte(id))))
}

func shortName(resourceType string) string {
	return resourceType[strings.LastIndex(resourceType, ":")+1:]
}
