package cluster

import (
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// PublicAddress is the address and the certificate of a public gateway. GKE builds the load balancer from their names.
type PublicAddress struct{ IP, Name, Certificate pulumi.StringOutput }

// publicAddress returns nil unless the gateway is public.
func (b *builder) publicAddress() (*PublicAddress, error) {
	if !b.plan.Gateway.IsPublic() {
		return nil, nil
	}
	// It is reserved, so that the user's DNS record outlasts a rebuilt load balancer.
	address, err := compute.NewGlobalAddress(b.ctx, "gateway", &compute.GlobalAddressArgs{Project: b.project, Labels: b.labels()}, b.options)
	if err != nil {
		return nil, err
	}
	// Pulumi chooses the name. A new domain replaces the certificate, and the old one can't be deleted while it is in use.
	certificate, err := compute.NewManagedSslCertificate(b.ctx, "gateway", &compute.ManagedSslCertificateArgs{
		Project: b.project, Managed: compute.ManagedSslCertificateManagedArgs{Domains: pulumi.ToStringArray([]string{b.plan.Gateway.Domain})},
	}, b.options)
	if err != nil {
		return nil, err
	}
	return &PublicAddress{IP: address.Address, Name: address.Name, Certificate: certificate.Name}, nil
}
