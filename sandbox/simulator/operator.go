package simulator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/registry"
	"gke-gpu-platform/sandbox/toolchain"
	"gke-gpu-platform/sandbox/workspace"
)

// operatorRunner does a kubelet's work for one pod, the operator's: while that pod is Running,
// so is a local process with its image's binary, its arguments and its ServiceAccount's rights.
type operatorRunner struct {
	workspace workspace.Workspace
	dir       string
	plane     *controlplane.Plane

	image  string
	pod    types.UID
	stop   context.CancelFunc
	exited chan error
}

func (o *operatorRunner) follow(ctx context.Context, pods []*corev1.Pod) error {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Namespace != "modeltuning-system" || pod.Spec.ServiceAccountName != "modeltuning-operator" ||
			pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	})
	if o.pod != "" && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == o.pod }) {
		o.stop()
		<-o.exited
		o.pod = ""
	}
	select {
	case err := <-o.exited:
		o.stop()
		o.pod = ""
		return errors.Join(errors.New("the operator exited, and will be started again"), err)
	default:
	}
	if o.pod != "" || len(pods) == 0 {
		return nil
	}
	return o.start(ctx, pods[0])
}

func (o *operatorRunner) start(ctx context.Context, pod *corev1.Pod) error {
	container := pod.Spec.Containers[0]
	binary, kubeconfig := filepath.Join(o.dir, "operator"), filepath.Join(o.dir, "operator.kubeconfig")
	if o.image != container.Image {
		if err := o.pull(ctx, container.Image, binary); err != nil {
			return err
		}
		o.image = container.Image
	}
	if err := o.writeKubeconfig(ctx, pod, kubeconfig); err != nil {
		return err
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, strings.ReplaceAll(arg, "$$", "$")) // as the kubelet does
	}
	args = append(args, "--health-probe-bind-address=127.0.0.1:0", "--metrics-bind-address=127.0.0.1:0")
	logFile, err := os.OpenFile(filepath.Join(o.dir, "operator.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	ctx, o.stop = context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"KUBECONFIG=" + kubeconfig}, logFile, logFile
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	exited := make(chan error, 1)
	o.pod, o.exited = pod.UID, exited
	go func() { exited <- errors.Join(cmd.Run(), logFile.Close()) }()
	return nil
}

// pull takes the binary from the local registry. Any other image is out of reach, so the
// project's own operator stands in for it.
func (o *operatorRunner) pull(ctx context.Context, image, binary string) error {
	files, err := registry.Registry{Cloud: o.workspace.Cloud()}.Files(image)
	if errors.Is(err, fs.ErrNotExist) {
		log.Printf("%s is not in the local registry; building operator/ in its place", image)
		build := exec.CommandContext(ctx, "go", "build", "-o", binary, ".")
		build.Dir, build.Env = filepath.Join(o.workspace.Project, "operator"), append(os.Environ(), toolchain.GoEnv...)
		_, err := process.Output(build)
		return err
	}
	if err != nil {
		return err
	}
	if files["operator"] == nil {
		return fmt.Errorf("the image %s has no /operator", image)
	}
	return os.WriteFile(binary, files["operator"], 0o700)
}

func (o *operatorRunner) writeKubeconfig(ctx context.Context, pod *corev1.Pod, file string) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(365 * 24 * 3600))}}
	token, err := o.plane.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	config, err := clientcmd.LoadFromFile(o.plane.Kubeconfig)
	if err != nil {
		return err
	}
	config.AuthInfos = map[string]*api.AuthInfo{config.Contexts[config.CurrentContext].AuthInfo: {Token: token.Status.Token}}
	return clientcmd.WriteToFile(*config, file)
}
