package pod

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

// reporter is what report remembers between calls.
type reporter struct {
	written   string
	writtenAt time.Time
	peers     map[string]kube.Report
}

// report writes this replica's Lease, and reads those of the others.
func (r *replica) report(ctx context.Context) error {
	own := kube.Report{Load: r.gateway.TakeLoad(), Charged: r.gateway.Charged()}
	return errors.Join(r.write(ctx, own), r.chargeForPeers(ctx))
}

func (r *replica) write(ctx context.Context, own kube.Report) error {
	text, err := json.Marshal(own)
	mustRenew := len(own.Load) > 0 && time.Since(r.reporter.writtenAt) >= kube.RenewAfter
	if err != nil || string(text) == r.reporter.written && !mustRenew {
		return err
	}
	lease := coordinationv1.Lease(r.name, r.namespace).
		WithAnnotations(map[string]string{kube.ReportAnnotation: string(text)}).
		WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion("v1").WithKind("Pod").WithName(r.name).WithUID(r.uid)).
		WithSpec(coordinationv1.LeaseSpec().WithRenewTime(metav1.NowMicro()))
	if err := r.writer.Apply(ctx, lease, client.FieldOwner(contract.GatewayName), client.ForceOwnership); err != nil {
		return err
	}
	r.reporter.written, r.reporter.writtenAt = string(text), time.Now()
	return nil
}

func (r *replica) chargeForPeers(ctx context.Context) error {
	peers, err := kube.Reports(ctx, r.cache, r.namespace, time.Now())
	if err != nil {
		return err
	}
	delete(peers, r.name)
	// What the others let through before this replica started is not its to charge.
	if r.reporter.peers != nil {
		for peer, report := range peers {
			for name, amount := range report.Charged {
				r.gateway.ChargeForPeer(name, amount-r.reporter.peers[peer].Charged[name])
			}
		}
	}
	r.reporter.peers = peers
	return nil
}
