package serving

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	rbacv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/rbac/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
	launcher "gke-gpu-platform/workloads/llm"
)

const (
	launcherDir = "/opt/launch"
	// launcherAccountDir has the pod's own token and the API server's certificate, with which the launcher has a token reviewed.
	launcherAccountDir = "/var/run/secrets/launcher"
	launcherRights     = "model-launcher"
)

// hasLauncher is false for a user's own image without adapters, which keeps its entrypoint.
func hasLauncher(llm *settings.LLM) bool {
	return llm.VLLM != settings.OwnImage || len(llm.Adapters) > 0
}

func launcherEnvironment(llm *settings.LLM) map[string]string {
	if !hasLauncher(llm) {
		return nil
	}
	env := map[string]string{"LAUNCHER_SCRATCH": llmCache + "/launcher"}
	if len(llm.NewerFlags) > 0 {
		env["LAUNCHER_NEWER_FLAGS"] = strings.Join(llm.NewerFlags, " ")
	}
	if llm.LiveAdapters {
		env["LAUNCHER_ADDRESS"], env["LAUNCHER_RANK"] = fmt.Sprint(":", contract.LauncherPort), strconv.Itoa(llm.MaxRank)
		env["LAUNCHER_ACCOUNT"], env["LAUNCHER_AUDIENCE"] = launcherAccountDir, contract.LauncherAudience
		env["LAUNCHER_REVIEW_URL"] = "https://kubernetes.default.svc/apis/authentication.k8s.io/v1/tokenreviews"
		env["LAUNCHER_OPERATOR"] = "system:serviceaccount:" + contract.OperatorNamespace + ":" + contract.OperatorName
	}
	return env
}

// addLauncher puts a program before vLLM, which would exit if a single adapter were missing or too large.
func addLauncher(p *objects.Pod, llm *settings.LLM) error {
	if !hasLauncher(llm) {
		return nil
	}
	p.Container.Command = p.Literals([]string{
		"python3", launcherDir + "/launch.py", objects.ToJSON(serverOfPod(llm).Adapters),
	})
	if llm.LiveAdapters {
		// The launcher knows whether the adapters have been loaded too.
		p.Container.ReadinessProbe = objects.EveryTwoSeconds(objects.HTTPProbe("/ready", contract.LauncherPort, 10))
		p.Mount("launcher-account", launcherAccountDir, objects.Projected(objects.TokenProjection("token", nil), corev1.VolumeProjectionArgs{
			ConfigMap: corev1.ConfigMapProjectionArgs{Name: pulumi.String("kube-root-ca.crt")},
		}))
	}
	return p.MountProgram(launcherDir, launcher.Source)
}

// letLaunchersReviewTokens gives the models' service account its one right: to ask whether a token is the operator's.
func letLaunchersReviewTokens(s objects.Scope, main *objects.Tenant) error {
	review := objects.Rule{APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}}
	account := rbacv1.SubjectArgs{Kind: pulumi.String("ServiceAccount"), Namespace: main.Ref, Name: pulumi.String(main.ServiceAccount)}
	_, err := s.GrantEverywhere(launcherRights, launcherRights, []objects.Rule{review}, rbacv1.SubjectArray{account})
	return err
}
