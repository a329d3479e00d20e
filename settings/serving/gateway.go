package serving

import (
	"cmp"
	"strings"

	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/pools"
)

// Exposure is how far out the gateway can be reached.
type Exposure string

// The exposures.
const (
	InCluster Exposure = "cluster"
	InVPC     Exposure = "internal"
	Public    Exposure = "public"
)

var (
	privateRanges = []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"}
	// What each replica of the gateway asks of the system pool.
	gatewayRequests = pools.Resources{MilliCPU: 100, MemoryMiB: 256}
)

// GatewayConfig is the section gateway.
type GatewayConfig struct {
	Enabled           *bool             `key:"enabled"`
	Replicas          int               `key:"replicas" range:"1,10"`
	HoldSeconds       *int              `key:"holdSeconds" range:"0,3600"`
	APIKeys           map[string]string `key:"apiKeys" secret:"kept"`
	RequestsPerMinute map[string]int    `key:"requestsPerMinute" range:"1,10000000"`
	Expose            string            `key:"expose" as:"name" oneOf:"cluster,internal,public"`
	Domain            string            `key:"domain" as:"name"`
	AllowedCIDRs      []string          `key:"allowedCidrs"`
}

// Gateway is the one OpenAI endpoint in front of the models.
type Gateway struct {
	Replicas, HoldSeconds int
	Requests              pools.Resources
	APIKeys               map[string]decode.Secret // the main namespace's
	Teams                 map[string]TeamAccess
	RequestsPerMinute     map[string]int
	Expose                Exposure
	Domain                string
	AllowedCIDRs          []string // empty for every caller that can reach it
}

// IsPublic is false for a stack without a gateway too.
func (g *Gateway) IsPublic() bool { return g != nil && g.Expose == Public }

// SetDefaults gives each key its default.
func (c *GatewayConfig) SetDefaults() {
	c.Replicas, c.HoldSeconds, c.Expose = 2, new(900), string(InCluster)
}

// resolveGateway returns nil when the gateway is off.
func (r *resolver) resolveGateway() *Gateway {
	given := r.config.Gateway
	if !*cmp.Or(given.Enabled, &r.HasOperator) {
		for _, key := range append([]string{"gateway.apiKeys", "gateway.expose"}, r.teamsGatewayKeys()...) {
			if r.GivenKeys[key] && given.Enabled == nil {
				r.failWithoutGateway(key)
			} else if r.GivenKeys[key] {
				r.Warn(key, "has no effect while gateway.enabled is false: whoever can reach the Service llm needs no key")
			}
		}
		return nil
	}
	if !r.HasOperator {
		r.Fail("gateway.enabled", "needs the operator, which scales the models and whose image has the gateway; set tuning.enabled to true "+
			"(tuning.sample may be false), and on an existing cluster set tuning.imageRepository")
	}
	gateway := &Gateway{
		Replicas: given.Replicas, HoldSeconds: *given.HoldSeconds, Requests: gatewayRequests, RequestsPerMinute: given.RequestsPerMinute,
		Expose: Exposure(given.Expose), AllowedCIDRs: check.CIDRs(r.Report, "gateway.allowedCidrs", given.AllowedCIDRs),
	}
	r.resolveCallers(gateway)
	r.resolveExposure(gateway, given)
	return gateway
}

func (r *resolver) failWithoutGateway(key string) {
	r.Fail(key, "needs the gateway, which is off; set gateway.enabled to true. "+
		"It is on by default only where the stack runs the operator")
}

func (r *resolver) resolveExposure(gateway *Gateway, given GatewayConfig) {
	if gateway.Expose != Public && given.Domain != "" {
		r.Warn("gateway.domain", "has no effect unless gateway.expose is public")
	}
	if r.GivenKeys["gateway.allowedCidrs"] && len(given.AllowedCIDRs) == 0 {
		r.Fail("gateway.allowedCidrs", "is an empty list, which could mean everyone or no one; add a CIDR, or remove the key")
	}
	switch {
	case gateway.Expose == InCluster:
		if len(gateway.AllowedCIDRs) > 0 {
			r.Warn("gateway.allowedCidrs", "has no effect unless gateway.expose is internal or public")
		}
		gateway.AllowedCIDRs = nil
	case r.Google == nil:
		r.Fail("gateway.expose", "%s needs Google's load balancers; on an existing cluster leave it at cluster, and put your own ingress in front of the Service gateway", gateway.Expose)
	case gateway.Expose == InVPC && len(gateway.AllowedCIDRs) == 0:
		gateway.AllowedCIDRs = privateRanges
	case gateway.Expose == Public:
		r.resolvePublic(gateway, given.Domain)
	}
}

func (r *resolver) resolvePublic(gateway *Gateway, domain string) {
	if !gateway.HasKeys() {
		r.Fail("gateway.apiKeys", "is not set, so a public gateway would serve anyone; run pulumi config set --secret --path gateway.apiKeys.NAME")
	}
	// People paste a domain as a URL, or with DNS's final dot.
	gateway.Domain = strings.TrimRight(strings.TrimPrefix(strings.TrimPrefix(domain, "https://"), "http://"), "/.")
	if domain == "" {
		r.Fail("gateway.domain", "is not set, and a public gateway's certificate needs one; give a name that you can point at gateway_ip, such as llm.example.com")
	} else if !check.IsDomain(gateway.Domain) || len(gateway.Domain) > 63 {
		r.Fail("gateway.domain", "%q is not a name that Google's managed certificates take: up to 63 characters, with no wildcard, port or path", domain)
	}
	if existing := r.Google.Network.Existing; existing != nil && existing.Shared {
		r.Warn("gateway.expose", "is public in a Shared VPC, where an administrator may have to let Google's load balancer through the firewall; see docs/administrators/serving.md")
	}
}
