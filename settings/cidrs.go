package settings

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// cidrs checks IPv4 ranges and returns them sorted.
func (r *resolver) cidrs(key string, given []string) []string {
	var ranges []string
	for i, text := range given {
		if cidr := r.cidr(fmt.Sprintf("%s[%d]", key, i), text); cidr != "" {
			ranges = append(ranges, cidr)
		}
	}
	slices.Sort(ranges)
	return slices.Compact(ranges)
}

// cidr checks an IPv4 range, and returns "" if it is refused. A single address becomes a /32 range.
func (r *resolver) cidr(key, text string) string {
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
