package check

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/decode"
)

// CIDRs checks IPv4 ranges and returns them sorted.
func CIDRs(r *decode.Report, key string, given []string) []string {
	var ranges []string
	for i, text := range given {
		if cidr := CIDR(r, fmt.Sprintf("%s[%d]", key, i), text); cidr != "" {
			ranges = append(ranges, cidr)
		}
	}
	slices.Sort(ranges)
	return slices.Compact(ranges)
}

// CIDR checks an IPv4 range, and returns "" if it is refused. A single address becomes a /32 range.
func CIDR(r *decode.Report, key, text string) string {
	cidr := text
	if !strings.Contains(text, "/") {
		cidr += "/32"
	}
	switch prefix, err := netip.ParsePrefix(cidr); {
	case err != nil || !prefix.Addr().Is4():
		r.Fail(key, "%q is not an IPv4 address or range such as 203.0.113.0/24", text)
	case prefix != prefix.Masked():
		r.Fail(key, "%q could be one address or a range; write %q or %q", text, prefix.Addr().String()+"/32", prefix.Masked())
	default:
		return prefix.String()
	}
	return ""
}
