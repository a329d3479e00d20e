package simulator

import (
	"context"
	_ "embed"
	"time"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
)

//go:embed gatewayapi.yaml
var gatewayKinds string

// On a running cluster, GKE takes up to 45 minutes. This is long enough that an update does not find them at once.
const gatewayKindsDelay = time.Minute

// InstallGatewayKinds teaches a cluster the kinds of GKE's Gateway, if its settings ask for them. No load balancer is built.
func InstallGatewayKinds(ctx context.Context, plane *controlplane.Plane, cluster cloud.Props) error {
	if !hasGatewayAPI(cluster) {
		return nil
	}
	return installKinds(ctx, plane, gatewayKinds)
}

func hasGatewayAPI(cluster cloud.Props) bool {
	return cluster.Text("gatewayApiConfig.channel") == "CHANNEL_STANDARD"
}

// addGatewayKindsLate is for a cluster that was made without them.
func (s *simulator) addGatewayKindsLate(ctx context.Context, plane *controlplane.Plane) error {
	cluster, err := s.cloud.Get(cloud.Cluster, s.clusterID)
	switch {
	case err != nil || s.hasGatewayKinds || !hasGatewayAPI(cluster):
	case s.gatewayAskedAt.IsZero():
		s.gatewayAskedAt = time.Now()
	case time.Since(s.gatewayAskedAt) > gatewayKindsDelay:
		err = InstallGatewayKinds(ctx, plane, cluster)
		s.hasGatewayKinds = err == nil
	}
	return err
}
