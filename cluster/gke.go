package cluster

import (
	"strings"
	"time"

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
		ReleaseChannel:     container.ClusterReleaseChannelArgs{Channel: pulumi.String(b.google.ReleaseChannel())},
		MaintenancePolicy:  maintenancePolicy(b.google.Maintenance),
		// The billing export then splits the nodes' cost by namespace and by pods' labels.
		CostManagementConfig: container.ClusterCostManagementConfigArgs{Enabled: on},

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

		Network:          n.vpc,
		Subnetwork:       n.subnet,
		NetworkingMode:   pulumi.String("VPC_NATIVE"),
		DatapathProvider: pulumi.String("ADVANCED_DATAPATH"),
		IpAllocationPolicy: container.ClusterIpAllocationPolicyArgs{
			ClusterSecondaryRangeName:  n.podRange,
			ServicesSecondaryRangeName: n.serviceRange,
		},
		PrivateClusterConfig:           privateCluster(b.google.Network),
		MasterAuthorizedNetworksConfig: authorizedNetworks(b.google),
		// GKE turns subsetting on by itself. The provider turns it on in place, but would replace the cluster to turn it off.
		EnableL4IlbSubsetting: on,

		// GKE takes up to 45 minutes to add the Gateway's CRDs to a running cluster, so the update that first needed them would fail.
		GatewayApiConfig: container.ClusterGatewayApiConfigArgs{Channel: pulumi.String("CHANNEL_STANDARD")},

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

	if name := b.google.ClusterName; name != "" {
		args.Name = pulumi.String(name)
	}
	if group := b.google.SecurityGroup; group != "" {
		args.AuthenticatorGroupsConfig = container.ClusterAuthenticatorGroupsConfigArgs{SecurityGroup: pulumi.String(group)}
	}

	// Without a clusterName, Pulumi adds a random suffix, so a rebuilt cluster has a new ID and is never taken for the old one.
	return container.NewCluster(b.ctx, "gpu-"+b.google.Stack, args, b.options,
		// Private nodes need the NAT to pull their first image, and their account's roles and the host project's grants to join the cluster.
		pulumi.DependsOn(append(roles, n.ready...)),
		// The provider would delete a cluster with a fixed name before it made the new one, and strand the Kubernetes objects in the state.
		// This way, a rebuild that keeps the name and the location fails with nothing deleted.
		pulumi.DeleteBeforeReplace(false),
		pulumi.IgnoreChanges(setByOthers(b.google.Maintenance)),
		// The provider's default timeouts, 60 and 40 minutes, are too short to wait for an upgrade that GKE has started.
		pulumi.Timeouts(&pulumi.CustomTimeouts{Update: "3h", Delete: "3h"}),
		pulumi.Protect(b.plan.DeletionProtection),
	)
}

// setByOthers lists the fields in which the provider would undo what GKE or an administrator has done.
func setByOthers(window *settings.Maintenance) []string {
	// A change of any of these would replace the cluster. Once the first pool is gone, the provider reads another pool's settings into nodeConfig.
	fields := []string{"nodeConfig", "description", "enableMultiNetworking"}
	if window != nil && len(window.Exclusions) == 0 {
		fields = append(fields, "maintenancePolicy.maintenanceExclusions")
	}
	return fields
}

func (b *builder) workloadPool() string { return b.google.Project + ".svc.id.goog" }

func maintenancePolicy(window *settings.Maintenance) container.ClusterMaintenancePolicyPtrInput {
	if window == nil {
		return nil
	}
	var days []string
	for _, day := range window.Days {
		days = append(days, strings.ToUpper(day.String()[:2]))
	}
	// Any past date will do. The times are in UTC, as Google gives them back, or every update would show a change.
	start := time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC).Add(window.Start)
	policy := container.ClusterMaintenancePolicyArgs{RecurringWindow: container.ClusterMaintenancePolicyRecurringWindowArgs{
		StartTime: pulumi.String(start.Format(time.RFC3339)), EndTime: pulumi.String(start.Add(window.Length).Format(time.RFC3339)),
		Recurrence: pulumi.String("FREQ=WEEKLY;BYDAY=" + strings.Join(days, ",")),
	}}
	var exclusions container.ClusterMaintenancePolicyMaintenanceExclusionArray
	for _, exclusion := range window.Exclusions {
		exclusions = append(exclusions, container.ClusterMaintenancePolicyMaintenanceExclusionArgs{
			ExclusionName: pulumi.String(exclusion.Name),
			StartTime:     pulumi.String(exclusion.Start.Format(time.RFC3339)), EndTime: pulumi.String(exclusion.End.Format(time.RFC3339)),
			ExclusionOptions: container.ClusterMaintenancePolicyMaintenanceExclusionExclusionOptionsArgs{Scope: pulumi.String(exclusion.Scope)},
		})
	}
	if exclusions != nil {
		policy.MaintenanceExclusions = exclusions
	}
	return policy
}

func privateCluster(network settings.Network) container.ClusterPrivateClusterConfigArgs {
	config := container.ClusterPrivateClusterConfigArgs{
		EnablePrivateNodes:    pulumi.Bool(true),
		EnablePrivateEndpoint: pulumi.Bool(network.PrivateEndpoint),
		MasterIpv4CidrBlock:   pulumi.String(network.Ranges().ControlPlane),
	}
	if network.PrivateEndpoint {
		// A company's VPN or CI runner may be in another region than the cluster.
		config.MasterGlobalAccessConfig = container.ClusterPrivateClusterConfigMasterGlobalAccessConfigArgs{Enabled: pulumi.Bool(true)}
	}
	return config
}

// authorizedNetworks always states the block: the provider keeps the last value of one that is left out,
// so removing the key would otherwise leave the old restriction in force.
func authorizedNetworks(google *settings.Google) container.ClusterMasterAuthorizedNetworksConfigPtrInput {
	cidrs := google.AuthorizedNetworks
	// GKE refuses a public range for a private endpoint, and always lets the cluster's own subnet reach it.
	open := len(cidrs) == 0 && !google.Network.PrivateEndpoint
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
	if google.NetworksAreSecret {
		// The whole block is secret, and not each range, since Google may return the ranges in another order.
		return pulumi.ToSecret(config).(container.ClusterMasterAuthorizedNetworksConfigOutput)
	}
	return config
}
