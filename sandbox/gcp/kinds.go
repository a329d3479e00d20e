package gcp

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path"
	"regexp"
	"strings"

	"gke-gpu-platform/sandbox/cloud"
)

// kind is how pulumi-gcp v7.38.0 treats a resource type. A path such as a.b also covers every property below it.
type kind struct {
	// id is the pattern of the resource's ID, with {path} for a property, and {number} where Google chooses one.
	id string
	// name is the property that holds the name. If it is "name", an omitted one is generated.
	name    string
	maxName int
	// mayExist is true if creating a resource that already exists is no error.
	mayExist bool
	// api is the service that must be enabled before the resource is created.
	api string
	// replaces lists the properties that can't be updated. Nil means all of them.
	replaces []string
	// oneWay lists the switches that can be turned on in place, but not off.
	oneWay []string
	// computed lists the properties that the cloud fills in, so that leaving them out is no change.
	computed []string
	// kept lists the properties whose last value stays when they are left out, which is no change either.
	kept []string
}

const (
	computeAPI, containerAPI, monitoringAPI = "compute.googleapis.com", "container.googleapis.com", cloud.MonitoringHost
	selfLinkPrefix                          = "https://www.googleapis.com/compute/v1/"
)

var kinds = map[string]kind{
	cloud.Service: {id: "{project}/{service}", mayExist: true, replaces: []string{"project", "service"}},
	cloud.ProjectMember: {
		id: "{project}/{role}/{member}/{condition.title}/{condition.expression}", mayExist: true,
	},
	cloud.BucketMember: {
		id: "b/{bucket}/{role}/{member}/{condition.title}/{condition.expression}", mayExist: true,
	},
	cloud.SubnetworkMember: {
		id: "projects/{project}/regions/{region}/subnetworks/{subnetwork}/{role}/{member}/{condition.title}", mayExist: true, api: computeAPI,
	},
	cloud.Dashboard: {id: "projects/{project}/dashboards/{number}", api: monitoringAPI, replaces: []string{"project"}},
	cloud.AlertPolicy: {
		id: "projects/{project}/alertPolicies/{number}", api: monitoringAPI, replaces: []string{"project"}, computed: []string{"name"},
	},
	cloud.NotificationChannel: {
		id: "projects/{project}/notificationChannels/{number}", api: monitoringAPI, replaces: []string{"project"}, computed: []string{"name"},
	},
	cloud.Budget: {id: "billingAccounts/{billingAccount}/budgets/{number}", replaces: []string{"billingAccount"}, computed: []string{"name"}},
	cloud.Network: {
		id: "projects/{project}/global/networks/{name}", name: "name", maxName: 63, api: computeAPI,
		computed: []string{"selfLink"},
	},
	cloud.Subnetwork: {
		id: "projects/{project}/regions/{region}/subnetworks/{name}", name: "name", maxName: 63, api: computeAPI,
		replaces: []string{"project", "region", "name", "network"}, computed: []string{"selfLink"},
	},
	cloud.GlobalAddress: {
		id: "projects/{project}/global/addresses/{name}", name: "name", maxName: 63, api: computeAPI,
		replaces: []string{"project", "name", "addressType", "ipVersion"}, computed: []string{"address"},
	},
	cloud.Certificate: {id: "projects/{project}/global/sslCertificates/{name}", name: "name", maxName: 63, api: computeAPI},
	cloud.Router:      {id: "projects/{project}/regions/{region}/routers/{name}", name: "name", maxName: 63, api: computeAPI},
	cloud.RouterNat: {
		id: "{project}/{region}/{router}/{name}", name: "name", maxName: 63, api: computeAPI,
		replaces: []string{"project", "region", "name", "router"},
	},
	cloud.ServiceAccount: {
		id: "projects/{project}/serviceAccounts/{accountId}@{project}.iam.gserviceaccount.com", name: "accountId", maxName: 30,
		replaces: []string{"project", "accountId"}, computed: []string{"email", "member", "name"},
	},
	cloud.Bucket: {
		id: "{name}", name: "name", maxName: 63,
		replaces: []string{"project", "name", "location"}, computed: []string{"url"},
	},
	cloud.Repository: {
		id: "projects/{project}/locations/{location}/repositories/{repositoryId}", name: "repositoryId", maxName: 63,
		api:      "artifactregistry.googleapis.com",
		replaces: []string{"project", "location", "repositoryId", "format"}, computed: []string{"name"},
	},
	cloud.Cluster: {
		id: "projects/{project}/locations/{location}/clusters/{name}", name: "name", maxName: 40, api: containerAPI,
		replaces: []string{
			"project", "name", "location", "description", "network", "subnetwork", "ipAllocationPolicy", "networkingMode",
			"datapathProvider", "defaultMaxPodsPerNode", "enableMultiNetworking", "initialNodeCount", "nodePools", "nodeConfig",
			"privateClusterConfig.enablePrivateNodes", "privateClusterConfig.masterIpv4CidrBlock",
		},
		oneWay:   []string{"enableL4IlbSubsetting"},
		computed: []string{"endpoint", "masterAuth"},
		kept:     []string{"authenticatorGroupsConfig", "costManagementConfig", "gatewayApiConfig", "privateClusterConfig.masterGlobalAccessConfig"},
	},
	cloud.NodePool: {
		id: "{cluster}/nodePools/{name}", name: "name", maxName: 39,
		replaces: []string{
			"project", "name", "cluster", "location", "initialNodeCount", "maxPodsPerNode", "queuedProvisioning", "placementPolicy",
			"nodeConfig.guestAccelerators", "nodeConfig.spot", "nodeConfig.preemptible", "nodeConfig.reservationAffinity",
			"nodeConfig.serviceAccount", "nodeConfig.oauthScopes", "nodeConfig.metadata", "nodeConfig.shieldedInstanceConfig",
			"nodeConfig.minCpuPlatform", "nodeConfig.secondaryBootDisks", "nodeConfig.gvnic", "nodeConfig.gcfsConfig",
			"nodeConfig.ephemeralStorageLocalSsdConfig", "nodeConfig.localNvmeSsdBlockConfig", "nodeConfig.advancedMachineFeatures",
		},
		computed: []string{"nodeLocations"},
	},
}

var placeholder = regexp.MustCompile(`\{[\w.]+\}`)

func (k kind) idOf(props cloud.Props) string {
	id := strings.Replace(k.id, "{number}", fmt.Sprint(rand.Int64()), 1)
	id = placeholder.ReplaceAllStringFunc(id, func(field string) string { return props.Text(field[1 : len(field)-1]) })
	// A binding's ID ends early when it has no condition.
	return strings.TrimRight(id, "/")
}

// fillFromID adds the computed properties that follow from a resource's ID.
func fillFromID(r cloud.Resource) {
	switch r.Type {
	case cloud.Network, cloud.Subnetwork:
		r.Props["selfLink"] = selfLinkPrefix + r.ID
	case cloud.ServiceAccount:
		r.Props["name"], r.Props["email"], r.Props["member"] = r.ID, path.Base(r.ID), "serviceAccount:"+path.Base(r.ID)
	case cloud.GlobalAddress:
		r.Props["address"] = fmt.Sprint("203.0.113.", 200+crc32.ChecksumIEEE([]byte(r.ID))%50)
	case cloud.Bucket:
		r.Props["url"] = "gs://" + r.ID
	case cloud.Repository, cloud.Budget:
		r.Props["name"] = path.Base(r.ID)
	case cloud.AlertPolicy, cloud.NotificationChannel:
		r.Props["name"] = r.ID
	}
}

func projectNumber(project string) string {
	return fmt.Sprint(100_000_000_000 + int64(crc32.ChecksumIEEE([]byte(project))))
}
