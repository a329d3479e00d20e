package workloads

import (
	"embed"
	"fmt"
	"path"
	"strconv"
	"strings"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	rbacv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/rbac/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

const (
	launcherDir = "/opt/launch"
	// launcherAccountDir has the pod's own token and the API server's certificate, with which the launcher has a token reviewed.
	launcherAccountDir = "/var/run/secrets/launcher"
	launcherRights     = "model-launcher"
)

//go:embed llm/*.py
var launcherSource embed.FS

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
		env["LAUNCHER_OPERATOR"] = "system:serviceaccount:" + contract.OperatorNamespace + ":" + operatorApp
	}
	return env
}

// addLauncher puts a program before vLLM, which would exit if a single adapter were missing or too large.
func (b *builder) addLauncher(p *pod, llm *settings.LLM) error {
	if !hasLauncher(llm) {
		return nil
	}
	p.container.Command = p.literals([]string{"python3", launcherDir + "/launch.py", toJSON(serverOfPod(llm).Adapters)})
	if llm.LiveAdapters {
		// The launcher knows whether the adapters have been loaded too.
		p.container.ReadinessProbe = everyTwoSeconds(httpProbe("/ready", contract.LauncherPort, 10))
		p.mount("launcher-account", launcherAccountDir, projected(tokenProjection("token", nil), corev1.VolumeProjectionArgs{
			ConfigMap: corev1.ConfigMapProjectionArgs{Name: pulumi.String("kube-root-ca.crt")},
		}))
	}
	return b.mountProgram(p, launcherDir, launcherSource, "llm")
}

// tokenProjection is a token of the pod's service account. Without an audience, it is for the API server.
func tokenProjection(file string, audience pulumi.StringPtrInput) corev1.VolumeProjectionArgs {
	return corev1.VolumeProjectionArgs{ServiceAccountToken: corev1.ServiceAccountTokenProjectionArgs{Path: pulumi.String(file), Audience: audience}}
}

func projected(sources ...corev1.VolumeProjectionInput) corev1.VolumeArgs {
	return corev1.VolumeArgs{Projected: corev1.ProjectedVolumeSourceArgs{Sources: corev1.VolumeProjectionArray(sources)}}
}

// letLaunchersReviewTokens gives the models' service account its one right: to ask whether a token is the operator's.
func (b *builder) letLaunchersReviewTokens() error {
	review := rule{APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}}
	account := rbacv1.SubjectArgs{Kind: pulumi.String("ServiceAccount"), Namespace: b.main.name, Name: pulumi.String(b.main.ServiceAccount)}
	_, err := b.grantEverywhere(launcherRights, launcherRights, []rule{review}, rbacv1.SubjectArray{account})
	return err
}

// mountLauncherToken gives the operator the token with which it proves itself to the launchers.
func mountLauncherToken(container *corev1.ContainerArgs) corev1.VolumeArray {
	volume := projected(tokenProjection(path.Base(contract.LauncherTokenFile), pulumi.String(contract.LauncherAudience)))
	volume.Name = pulumi.String("launcher-token")
	container.VolumeMounts = corev1.VolumeMountArray{corev1.VolumeMountArgs{Name: volume.Name, MountPath: pulumi.String(path.Dir(contract.LauncherTokenFile))}}
	return corev1.VolumeArray{volume}
}
