//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/harness"
)

const hostProject = "example-network-host"

// makeCompanyNetwork puts in the stand-in cloud what a company's network team would have made.
func (s *stack) makeCompanyNetwork() {
	put := func(resourceType, path, fields string) {
		r := cloud.Resource{Type: resourceType, ID: "projects/" + hostProject + "/" + path}
		require.NoError(s.t, yaml.Unmarshal([]byte("{project: "+hostProject+", "+fields+"}"), &r.Props))
		require.NoError(s.t, s.sandbox.Cloud().Put(r))
	}
	const inVPC = "network: projects/" + hostProject + "/global/networks/company, "
	put(cloud.Network, "global/networks/company", "name: company")
	put(cloud.Subnetwork, "regions/europe-west4/subnetworks/ml-europe", inVPC+"name: ml-europe, region: europe-west4, ipCidrRange: 10.7.0.0/24")
	put(cloud.Subnetwork, "regions/us-central1/subnetworks/ml-us-central1", inVPC+`name: ml-us-central1, region: us-central1, ipCidrRange: 10.8.0.0/24,
	  privateIpGoogleAccess: true, secondaryIpRanges: [{rangeName: ml-pods, ipCidrRange: 10.9.0.0/20}, {rangeName: ml-services, ipCidrRange: 10.10.0.0/24}]`)
	require.NoError(s.t, s.sandbox.Cloud().Put(cloud.Resource{Type: cloud.Service, ID: hostProject + "/compute.googleapis.com", Props: cloud.Props{"project": hostProject}}))
}

func (s *stack) inHostProject() []cloud.Resource {
	return slices.DeleteFunc(s.sandbox.Resources(), func(r cloud.Resource) bool { return r.Props["project"] != hostProject })
}

// A company's policy, which lets no pod into the stack's namespaces without its label.
const costCenterPolicy = `{apiVersion: v1, kind: List, items: [
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: cost-center}, spec: {
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
    validations: [{expression: "'cost-center' in object.metadata.?labels.orValue({})"}]}},
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: cost-center}, spec: {
    policyName: cost-center, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {owner: ml-platform}}}}}]}`

func service(moreSpec string) string {
	return `{apiVersion: v1, kind: Service, metadata: {name: notebook}, spec: {selector: {app: notebook}, ports: [{port: 80}], ` + moreSpec + `}}`
}

func notebook(moreSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: notebook}, spec: {selector: {matchLabels: {app: notebook}},
  template: {metadata: {labels: {app: notebook, cost-center: "1"}}, spec: {containers: [{name: main, image: example.com/work:1}], %s}}}}`, moreSpec)
}

func TestACompanysStack(t *testing.T) {
	t.Parallel()
	sandbox := harness.New(t)
	s := &stack{Stack: sandbox.StackFrom("dev", "examples/company.yaml"), t: t, sandbox: sandbox}
	s.makeCompanyNetwork()
	theirs := s.inHostProject()
	const token = "hf_marker_of_research"
	s.Set("gcp:project", harness.ProjectID)
	s.pulumi("config", "set", "--secret", "--path", "teams.research.hfToken", token)
	member := []string{"-n", "research", "--as=someone@example.com", "--as-group=research@example.com"}
	const runs = "mt first second -n research"

	s.step("a network that can't work is refused at preview", func(t *testing.T) {
		for _, c := range []struct{ key, wrong, right, says string }{
			{"network.subnet", "ml-central", "ml-us-central1", `"ml-central" was not found in us-central1`},
			{"network.subnet", "ml-europe", "ml-us-central1", "is in europe-west4, but the cluster is in us-central1"},
			{"network.podRange", "ml-pod", "ml-pods", "did you mean ml-pods?"},
			{"maxNodes", "13", "3", "has room for 16 nodes, but the pools need 17"},
		} {
			s.Set(c.key, c.wrong)
			assert.Contains(t, s.refused("preview"), c.says)
			s.Set(c.key, c.right)
		}
	})

	s.step("without rights in the host project, the update says what to ask for and makes no cluster", func(t *testing.T) {
		sandbox.SetFaults(cloud.Faults{ReadOnlyProjects: []string{hostProject}})
		output := s.refused("up", "--yes", "--skip-preview")
		assert.Contains(t, output, "error 403")
		assert.Regexp(t, `gcloud projects add-iam-policy-binding `+hostProject+` .*roles/container.hostServiceAgentUser --member serviceAccount:service-\d+@`, output)
		assert.Empty(t, s.cloudIDs(cloud.Cluster))
		sandbox.SetFaults(keepIdleNodes)
	})

	s.step("the first update passes, though no metric has been written, and the second changes nothing", func(t *testing.T) {
		output := s.up()
		s.settled()
		// The Kubernetes provider may pass on a pod's wait for its node as a warning, so only the program's own count.
		assert.NotRegexp(t, `pulumi:pulumi:Stack .*warning`, output)
		assert.Len(t, s.cloudIDs(cloud.AlertPolicy), 7)
		assert.Len(t, s.cloudIDs(cloud.Budget, cloud.Dashboard, cloud.NotificationChannel), 3)
		assert.Equal(t, []string{"gateway", "llm", "modeltuning-operator", "rl"}, s.get("podmonitorings -A", ".metadata.name"))
		assert.Regexp(t, `/monitoring/dashboards/builder/\d+\?project=`, s.Outputs()["dashboard_url"])
		assert.Contains(t, s.kubectl("get", "networkpolicies", "-o", "yaml"), "10.8.0.0/24")
		s.assertNowhereInTheClear(output, token)
		s.pulumi("up", "--yes", "--skip-preview", "--refresh", "--expect-no-changes")
	})

	s.step("a group's member runs a notebook behind a ClusterIP Service, and can open nothing", func(t *testing.T) {
		// This comes first because it tries a pod, which the policy would refuse.
		require.NoError(t, s.Plane().AnnotateNewPods(t.Context(), "research", controlplane.RunFor, "1h"))
		s.mustCreate(costCenterPolicy)
		for manifest, refusal := range map[string]string{
			service("type: LoadBalancer"):                       "type LoadBalancer may not be used",
			service("type: NodePort"):                           "type NodePort may not be used",
			service("externalIPs: [10.8.0.9]"):                  "externalIPs may not be set",
			notebook("priorityClassName: gpu-platform-serving"): "outranks the work of other teams",
			notebook("tolerations: [{operator: Exists}]"):       "a pod with no GPU",
		} {
			output, _ := s.create(manifest, member...)
			assert.Contains(t, output, refusal)
		}
		s.mustCreate(service(""), member...)
		s.mustCreate(notebook(""), member...)
		s.kubectl(append([]string{"rollout", "status", "deployment/notebook", "--timeout=2m"}, member...)...)
		output, _ := s.Kubectl(append([]string{"patch", "service/notebook", `--patch={"spec": {"type": "LoadBalancer"}}`}, member...)...)
		assert.Contains(t, output, "type LoadBalancer may not be used")
		output, _ = s.create(service(""), "-n", "research", "--as=someone@example.com", "--as-group=sales@example.com")
		assert.Contains(t, output, "forbidden")
	})

	s.step("default has no GPUs, and a namespace of the user's own keeps its own", func(t *testing.T) {
		output, _ := s.create(pod("escape", "gpu", 1), "-n", "default")
		assert.Contains(t, output, "no-gpus-in-default")
		s.mustCreate(pod("plain", "", 0), "-n", "default")
		s.kubectl("create", "namespace", "vision")
		s.mustCreate(pod("own", "gpu", 1), "-n", "vision")
		s.awaitField("pod own -n vision", ".status.phase", "Running")
	})

	s.step("a run's pod has the stack's labels, the run's own and the team's token", func(t *testing.T) {
		s.mustCreate(strings.Replace(tuningRun("first", "retries: 0"), "name: first", "name: first, labels: {ticket: ml-7}", 1), member...)
		s.awaitField("mt first -n research", ".status.state", "Running")
		s.mustCreate(tuningRun("second", ""), member...)
		s.awaitField(runs, ".status.state", "Queued", "Running")
		assert.Contains(t, s.kubectl("get", "pods", "-n", "research", "-l", "ticket=ml-7,cost-center=4200", "-o", "jsonpath={..secretRef.name}{..secretKeyRef.name}"), "team-hf-token")
	})

	s.step("on a busy stack, a new label, window and token remake no node, and teams takes over a namespace", func(t *testing.T) {
		kept := func() []string {
			return slices.Concat(s.cloudIDs(cloud.Cluster, cloud.NodePool), s.get("pod own -n vision", ".metadata.uid"), s.get("pods -n research", ".metadata.uid"))
		}
		before, nodes := kept(), s.get("nodes", ".metadata.uid")
		s.pulumi("config", "set", "--secret", "--path", "teams.research.hfToken", "hf_second")
		output := s.up("labels.cost-center", "4300", "maintenance.hours", "8", "teams.vision.gpuQuota", "1")
		assert.NotRegexp(t, `NodePool|Deployment .*replace`, output)
		assert.Equal(t, before, kept(), s.kubectl("get", "events", "-n", "research"))
		assert.Subset(t, s.get("nodes", ".metadata.uid"), nodes)
		for _, app := range []string{"llm", "rl", "gpu-pod", "modeltuning-operator"} {
			s.awaitField("pods -A -l app.kubernetes.io/name="+app, ".metadata.labels.cost-center", "4300")
		}
		assert.Equal(t, []string{"aGZfc2Vjb25k"}, s.get("secret team-hf-token -n research", ".data.HF_TOKEN"))
		s.awaitField("resourcequota gpu-quota -n vision", `.status.used.requests\.nvidia\.com/gpu`, "1")
	})

	s.step("a drain, as in GKE's upgrade of a node, costs the run no retry and not its place", func(t *testing.T) {
		s.awaitField(runs, ".status.state", "Queued", "Running")
		node := s.get("pods -n research -l ticket", ".spec.nodeName")[0]
		s.kubectl("drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--force", "--timeout=3m")
		s.kubectl("delete", "node", node)
		s.awaitField("mt first -n research", ".status.attempts", "2")
		s.awaitField("mt first -n research", ".status.state", "Running")
	})

	s.step("protection refuses another name, which would rebuild the cluster", func(t *testing.T) {
		s.Set("clusterName", "other")
		assert.Contains(t, s.refused("up", "--yes"), "protect")
		s.Set("clusterName", "ml-platform")
	})

	s.step("destroy leaves the company's network as it was", func(t *testing.T) {
		require.Greater(t, len(s.inHostProject()), len(theirs))
		s.up("deletionProtection", "false")
		s.pulumi("destroy", "--yes")
		assert.Equal(t, theirs, s.inHostProject())
		assert.Equal(t, s.cloudIDs(cloud.Service, cloud.Bucket, cloud.Network, cloud.Subnetwork), s.cloudIDs())
	})
}
