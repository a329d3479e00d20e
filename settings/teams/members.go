package teams

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gke-gpu-platform/settings/google"
	"gke-gpu-platform/settings/internal/check"
)

// Member is a person, a group or a Google service account.
type Member struct{ Kind, Address string }

// Group is the Kind of a member that is a group of people.
const Group = "group"

// String is the member as IAM spells it.
func (m Member) String() string { return m.Kind + ":" + m.Address }

func (r *resolver) members(key string, given []string) []Member {
	kinds := map[string]string{"user": "user", "group": Group, "serviceaccount": "serviceAccount"}
	// The decoder splits lists at spaces, which cuts "user: ADDRESS" in two. This joins the halves again.
	given = strings.Fields(strings.ReplaceAll(strings.Join(given, " "), ": ", ":"))
	var members []Member
	for i, text := range given {
		kind, address, _ := strings.Cut(text, ":")
		kind = kinds[strings.ToLower(kind)]
		address, valid := r.memberAddress(kind, address)
		if kind == "" || !valid {
			r.Fail(fmt.Sprintf("%s[%d]", key, i), "%q is not a member; write user:ADDRESS, group:ADDRESS or serviceAccount:ADDRESS", text)
			continue
		}
		members = append(members, Member{kind, address})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(members)
}

// memberAddress gives the name by which the cluster knows a member, and reports whether it is valid.
func (r *resolver) memberAddress(kind, given string) (string, bool) {
	if r.Google == nil {
		// An existing cluster has user names of its own, in which letter case may matter.
		return given, given != "" && !strings.ContainsAny(given, "<>")
	}
	address := strings.ToLower(given)
	if kind != Group {
		return address, check.IsEmailAddress(address)
	}
	if r.Google.SecurityGroup == "" {
		r.Fail("securityGroup",
			"is not set, and without it GKE knows nobody's groups, so a team's group: member would get no rights; "+
				"give the address %sYOUR_DOMAIN", google.SecurityGroupPrefix)
	}
	// GKE matches a group's address in the letter case that Google Groups has, so the user's is kept.
	return given, check.IsEmailAddress(address)
}
