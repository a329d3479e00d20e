// The operator runs ModelTunings as Kubernetes Jobs. The stack deploys it and gives it its flags.
// The same binary has two more commands: gateway, and adapter-export.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"gke-gpu-platform/operator/adapters"
	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/controller"
	"gke-gpu-platform/operator/export"
	"gke-gpu-platform/operator/gateway/pod"
	"gke-gpu-platform/operator/job"
	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/scaler"
	"gke-gpu-platform/operator/trainer"
)

var (
	document       = flag.String(platform.PlatformFlag, "", "the stack's pools and namespaces, as JSON")
	leaseNamespace = flag.String("leader-election-namespace", platform.OperatorNamespace, "where the leader's lease is kept")
	probeAddress   = flag.String("health-probe-bind-address", "127.0.0.1:8081", "serves /healthz and /readyz; 0 for none")
	metricsAddress = flag.String("metrics-bind-address", "127.0.0.1:8080", "serves /metrics; 0 for none")
)

func main() {
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	logger := logr.FromSlogHandler(slog.Default().Handler())
	log.SetLogger(logger)
	klog.SetLogger(logger)
	var err error
	switch ctx := signals.SetupSignalHandler(); flag.Arg(0) {
	case "":
		err = run(ctx)
	case platform.GatewayName:
		err = pod.Run(ctx)
	case export.Command:
		err = export.Run(ctx, flag.Args()[1:])
	default:
		err = fmt.Errorf("there is no command %q; use %s, %s or none", flag.Arg(0), platform.GatewayName, export.Command)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	stack, err := platform.Parse(*document)
	if err != nil {
		return err
	}
	if stack.Details, err = platform.ParseDetails(os.Getenv(platform.DetailsVariable)); err != nil {
		return err
	}
	source, err := job.TrainerConfigMap(trainer.Source)
	if err != nil {
		return err
	}
	mgr, err := newManager(stack)
	if err != nil {
		return err
	}
	if stack.Gateway {
		err = mgr.Add(&scaler.Scaler{Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Events: mgr.GetEventRecorder(platform.OperatorName), Platform: stack})
	}
	if stack.MainNamespace != "" {
		err = errors.Join(err, mgr.Add(&scaler.Rester{Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Namespace: stack.MainNamespace}))
	}
	if err := errors.Join(
		err,
		adapters.Setup(ctx, mgr, stack),
		controller.Setup(ctx, mgr, job.Builder{Platform: stack, Trainer: source}),
		mgr.Add(controller.NewHandover(mgr, stack, *leaseNamespace)),
		mgr.AddHealthzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(stack *platform.Platform) (manager.Manager, error) {
	cluster, err := config.GetConfig()
	if err != nil {
		return nil, err
	}
	cache, err := controller.CacheOptions(stack)
	if err != nil {
		return nil, err
	}
	if err := v1.AddToScheme(scheme.Scheme); err != nil {
		return nil, err
	}
	return manager.New(cluster, manager.Options{
		Cache:                         cache,
		HealthProbeBindAddress:        *probeAddress,
		Metrics:                       metricsserver.Options{BindAddress: *metricsAddress},
		LeaderElection:                true,
		LeaderElectionID:              platform.OperatorName,
		LeaderElectionNamespace:       *leaseNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
}
