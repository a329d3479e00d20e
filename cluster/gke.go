package cluster

import (
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/container"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/serviceaccount"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

func (b *builder) gkeCluster(n network, account *serviceaccount.Account, roles []pulumi.Resource) (*container.Cluster, error) {
	on := pulumi.Bool(true)
	args := &container.ClusterArgs{
		Project:            b.project,
		Location:           pulumi.String(b.google.Location),
		ResourceLabels:     b.labels(),
		DeletionProtection: pulumi.Bool(b.plan.DeletionProtection),
		ReleaseChannel:     container.ClusterReleaseChannelArgs{Channel: pulumi.String("REGULAR")},

		// GKE needs a first pool, which is removed at once. With its default disks, that pool would use up a new project's SSD quota.
		InitialNodeCount:      pulumi.Int(1),
		RemoveDefaultNodePool: on,
		NodeConfig: container.ClusterNodeConfigArgs{
			MachineType:            pulumi.String("e2-medium"),
			DiskType:               pulumi.String("pd-standard"),
			DiskSizeGb:             pulumi.Int(30),
			ServiceAccount:         account.Email,
			OauthScopes:            pulumi.ToStringArray([]string{"https://www.googleapis.com/auth/cloud-platform"}),
			ShieldedInstanceConfig: container.ClusterNodeConfigShieldedInstanceConfigArgs{EnableSecureBoot: on, EnableIntegrityMonitoring: on},
		},

		Network:          n.vpc.ID(),
		Subnetwork:       n.subnet.ID(),
		NetworkingMode:   pulumi.String("VPC_NATIVE"),
		DatapathProvider: pulumi.String("ADVANCED_DATAPATH"),
		IpAllocationPolicy: container.ClusterIpAllocationPolicyArgs{
			ClusterSecondaryRangeName:  pulumi.String(podRange),
			ServicesSecondaryRangeName: pulumi.String(serviceRange),
		},
		PrivateClusterConfig: container.ClusterPrivateClusterConfigArgs{
			EnablePrivateNodes:    on,
			EnablePrivateEndpoint: pulumi.Bool(false),
			MasterIpv4CidrBlock:   pulumi.String(settings.ControlPlaneCIDR),
		},
		MasterAuthorizedNetworksConfig: authorizedNetworks(b.google.AuthorizedNetworks, b.google.NetworksAreSecret),
		// GKE turns subsetting on by itself. The provider turns it on in place, but would replace the cluster to turn it off.
		EnableL4IlbSubsetting: on,

		EnableShieldedNodes:    on,
		WorkloadIdentityConfig: container.ClusterWorkloadIdentityConfigArgs{WorkloadPool: pulumi.String(b.workloadPool())},
		AddonsConfig: container.ClusterAddonsConfigArgs{
			GcsFuseCsiDriverConfig: container.ClusterAddonsConfigGcsFuseCsiDriverConfigArgs{Enabled: on},
		},
		NodePoolDefaults: container.ClusterNodePoolDefaultsArgs{
			NodeConfigDefaults: container.ClusterNodePoolDefaultsNodeConfigDefaultsArgs{
				GcfsConfig: container.ClusterNodePoolDefaultsNodeConfigDefaultsGcfsConfigArgs{Enabled: on},
			},
		},
		MonitoringConfig: container.ClusterMonitoringConfigArgs{
			EnableComponents:  pulumi.ToStringArray([]string{"SYSTEM_COMPONENTS", "DCGM"}),
			ManagedPrometheus: container.ClusterMonitoringConfigManagedPrometheusArgs{Enabled: on},
		},
		// This profile removes idle GPU nodes sooner than the default one.
		ClusterAutoscaling: container.ClusterClusterAutoscalingArgs{AutoscalingProfile: pulumi.String("OPTIMIZE_UTILIZATION")},
	}

	// Pulumi adds a random suffix, so a rebuilt cluster has a new ID and is never taken for the old one.
	return container.NewCluster(b.ctx, "gpu-"+b.google.Stack, args, b.options,
		// Private nodes need the NAT to pull their first image, and their account's roles to join the cluster.
		pulumi.DependsOn(append(roles, n.nat)),
		// Once the first pool is gone, the provider reads another pool's settings into nodeConfig, and would replace the cluster to undo that.
		pulumi.IgnoreChanges([]string{"nodeConfig"}),
		// The provider's default timeouts, 60 and 40 minutes, are too short to wait for an upgrade that GKE has started.
		pulumi.Timeouts(&pulumi.CustomTimeouts{Update: "3h", Delete: "3h"}),
		pulumi.Protect(b.plan.DeletionProtection),
	)
}

func (b *builder) workloadPool() string { return b.google.Project + ".svc.id.goog" }

// authorizedNetworks always states the block: the provider keeps the last value of one that is left out,
// so removing the key would otherwise leave the old restriction in force.
func authorizedNetworks(cidrs []string, secret bool) container.ClusterMasterAuthorizedNetworksConfigPtrInput {
	open := len(cidrs) == 0
	if open {
		cidrs = []string{"0.0.0.0/0"}
	}
	var blocks container.ClusterMasterAuthorizedNetworksConfigCidrBlockArray
	for _, cidr := range cidrs {
		blocks = append(blocks, container.ClusterMasterAuthorizedNetworksConfigCidrBlockArgs{CidrBlock: pulumi.String(cidr)})
	}
	config := container.ClusterMasterAuthorizedNetworksConfigArgs{
		CidrBlocks: blocks,
		// If this is true, anyone who rents a VM from Google counts as authorized, so it is only on for a cluster that is open anyway.
		GcpPublicCidrsAccessEnabled: pulumi.Bool(open),
	}
	if secret {
		// The whole block is secret, and not each range, since Google may return the ranges in another order.
		return pulumi.ToSecret(config).(container.ClusterMasterAuthorizedNetworksConfigOutput)
	}
	return config
}
