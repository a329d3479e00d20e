package google

import "fmt"

// HostGrant is a role that one of Google's own accounts needs in a Shared VPC's host project before GKE can use its subnet.
type HostGrant struct {
	Name         string // names the grant in the state
	Member, Role string
	OnSubnet     bool // and not on the whole host project
}

// HostGrants lists what GKE needs on a Shared VPC. Google's accounts are named after the number of the stack's project.
func HostGrants(projectNumber string) []HostGrant {
	gke := "serviceAccount:service-" + projectNumber + "@container-engine-robot.iam.gserviceaccount.com"
	apis := "serviceAccount:" + projectNumber + "@cloudservices.gserviceaccount.com"
	return []HostGrant{
		{Name: "gke-uses-subnet", Member: gke, Role: "roles/compute.networkUser", OnSubnet: true},
		{Name: "apis-use-subnet", Member: apis, Role: "roles/compute.networkUser", OnSubnet: true},
		{Name: "gke-uses-host", Member: gke, Role: "roles/container.hostServiceAgentUser"},
		// GKE makes firewall rules for the cluster and for each load balancer.
		{Name: "gke-makes-firewall-rules", Member: gke, Role: "roles/compute.securityAdmin"},
	}
}

// Command is how an administrator of the host project makes the grant.
func (g HostGrant) Command(google *Google) string {
	host := google.Network.Existing
	command := "gcloud projects add-iam-policy-binding " + host.Project + " --condition None"
	if g.OnSubnet {
		command = fmt.Sprintf("gcloud compute networks subnets add-iam-policy-binding %s --project %s --region %s", host.Subnet, host.Project, google.Region)
	}
	return command + " --role " + g.Role + " --member " + g.Member
}
