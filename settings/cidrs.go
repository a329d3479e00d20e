package settings

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// cidrs checks IPv4 ranges and returns them sorted. A single address becomes a /32 range.
func (r *resolver) cidrs(key string, given []string) []string {
	var ranges []string
	for i, text := range given {
		itemKey := fmt.Sprintf("%s[%d]", key, i)
		cidr := text
		if !strings.Contains(text, "/") {
			cidr += "/32"
		}
		switch prefix, err := netip.ParsePrefix(cidr); {
		case err != nil || !prefix.Addr().Is4():
			r.Fail(itemKey, "%q is not an IPv4 address or range such as 203.0.113.0/24", text)
		case prefix != prefix.Masked():
			r.Fail(itemKey, "%q could be one address or a range; write %q or %q", text, prefix.Addr().String()+"/32", prefix.Masked())
		default:
			ranges = append(ranges, prefix.String())
		}
	}
	slices.Sort(ranges)
	return slices.Compact(ranges)
}
