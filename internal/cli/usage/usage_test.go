package usage

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"gke-gpu-platform/internal/cli/cluster"
	"gke-gpu-platform/internal/cli/output"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube/ledger"
)

var now = time.Date(2027, 3, 20, 9, 30, 0, 0, time.UTC)

func gpuHours(hours, dollars int64) ledger.GPUTime {
	return ledger.GPUTime{Seconds: hours * 3600, MicroDollars: dollars * 1e6}
}

func busyLedger() ledger.Ledger {
	at := func(month time.Month, day, hour int) time.Time {
		return time.Date(2027, month, day, hour, 0, 0, 0, time.UTC)
	}
	return ledger.Ledger{
		Budgets: map[string]ledger.Budget{"a": {Dollars: 100, SpentMicroDollars: 99_900_000}, "unused": {Dollars: 5}},
		Periods: []ledger.Period{
			{Start: at(2, 28, 0), End: at(3, 1, 0), Teams: map[string]ledger.Team{"removed": {Pods: gpuHours(24, 48)}}},
			{Start: at(3, 13, 8), End: at(3, 13, 9), Teams: map[string]ledger.Team{"a": {Pods: gpuHours(8, 80)}}},
			{
				Start: at(3, 13, 9), End: at(3, 13, 10), Idle: gpuHours(1, 1),
				Teams: map[string]ledger.Team{"a": {Pods: gpuHours(2, 6)}},
			},
			{Start: at(3, 20, 9), End: at(3, 20, 10), Teams: map[string]ledger.Team{
				"a": {
					Models: gpuHours(1, 3), Keys: map[string]contract.Tokens{
						"app": {Prompt: 1200000, Completion: 34567}, "ci": {Prompt: 5},
					},
				},
				"b": {Pods: gpuHours(4, 12)},
				"":  {Keys: map[string]contract.Tokens{"": {Prompt: 1}}},
			}},
		},
	}
}

// stackWith stores a ledger as the operator does, beside team a's quota.
func stackWith(record ledger.Ledger, directions string) *fake.Clientset {
	objects := []runtime.Object{&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{
		Namespace: "a", Name: contract.QuotaName, Annotations: map[string]string{
			contract.DirectionsAnnotation: directions,
		},
	}}}
	for i, period := range record.Periods {
		if i < len(record.Periods)-1 {
			objects = append(objects, ledger.ConfigMap(ledger.ConfigMapName(period), period, nil))
			continue
		}
		objects = append(objects, ledger.ConfigMap(contract.UsageName, period, record.Budgets), &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "a", Name: contract.UsageName, Annotations: map[string]string{
					ledger.StatementAnnotation: record.Statement("a"),
				},
			},
		})
	}
	return fake.NewSimpleClientset(objects...)
}

func asMemberOfA(api *fake.Clientset) *fake.Clientset {
	api.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.GetNamespace() != "a", nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", nil)
	})
	return api
}

func show(t *testing.T, api *fake.Clientset, namespace string, o options) (string, error) {
	var out strings.Builder
	o.connect = func() (*cluster.Cluster, error) { return &cluster.Cluster{Interface: api, Namespace: namespace}, nil }
	if o.out = &out; o.format == nil {
		o.format = new(output.Format("text"))
	}
	err := o.run(t.Context(), now)
	return out.String(), err
}

func TestAnAdministratorSeesEveryTeamAndTheIdleRemainder(t *testing.T) {
	text, err := show(t, stackWith(busyLedger(), ""), "a", options{since: "7d"})
	require.NoError(t, err)
	assert.Equal(t, `From 2027-03-13 09:00 to 2027-03-20 09:30 UTC, at list prices. The last five minutes may be missing.

TEAM      GPU HOURS  TOKENS     DOLLARS  OF THOSE, MODELS  BUDGET THIS MONTH
b         4.00       0          12.00    0.00              -
a         3.00       1,234,572  9.00     3.00              99% of $100
(no key)  0.00       1          0.00     0.00              -
unused    0.00       0          0.00     0.00              0% of $5
(idle)    1.00       -          1.00     -                 -
(total)   8.00       1,234,573  22.00    -                 -

KEY       TEAM  PROMPT TOKENS  COMPLETION TOKENS
app       a     1,200,000      34,567
ci        a     5              0
(no key)  -     1              0
`, text)

	text, err = show(t, stackWith(busyLedger(), ""), "a", options{since: "2027-02", until: "2027-03"})
	require.NoError(t, err)
	assert.Regexp(t, `(?s)^From 2027-02-01 00:00 to 2027-03-01 00:00 .*\nremoved +24.00 .*\(total\) +24.00 +0 +48.00`,
		text)
}

func TestAMemberSeesOnlyTheirOwnTeam(t *testing.T) {
	asJSON := options{since: "7d", format: new(output.Format("json"))}
	text, err := show(t, asMemberOfA(stackWith(busyLedger(), "")), "a", asJSON)
	require.NoError(t, err)
	assert.JSONEq(t, `{"from": "2027-03-13T09:00:00Z", "until": "2027-03-20T09:30:00Z", "unpriced": false, "teams": [{
		"name": "a", "gpuHours": 3, "dollars": 9, "promptTokens": 1200005, "completionTokens": 34567,
		"pods": {"gpuHours": 2, "dollars": 6}, "models": {"gpuHours": 1, "dollars": 3},
		"budget": {"dollars": 100, "spent": 99.9},
		"keys": [{"name": "app", "promptTokens": 1200000, "completionTokens": 34567},
			{"name": "ci", "promptTokens": 5, "completionTokens": 0}]
	}]}`, text)

	asJSON.oneTeam = true
	chosen, err := show(t, stackWith(busyLedger(), ""), "a", asJSON)
	require.NoError(t, err)
	assert.Equal(t, text, chosen, "an administrator gets the same with -n")

	_, err = show(t, asMemberOfA(stackWith(busyLedger(), "")), "b", asJSON)
	assert.ErrorContains(t, err, "namespace b is not that of a team that you belong to")
}

func TestNoUsageIsToldFromNoRecord(t *testing.T) {
	text, err := show(t, asMemberOfA(stackWith(ledger.Ledger{}, `{"operator": true}`)), "a", options{since: "2y"})
	require.NoError(t, err)
	assert.Regexp(t, `(?s)^From 2026-02-01 00:00 .*\na +0.00 +0 +0.00`, text)
	for _, api := range []*fake.Clientset{
		stackWith(ledger.Ledger{}, "{}"), asMemberOfA(stackWith(ledger.Ledger{}, "{}")),
	} {
		_, err = show(t, api, "a", options{since: "7d"})
		assert.ErrorContains(t, err, "keeps no record of usage, since it has no operator")
	}

	var notes strings.Builder
	text, err = show(t, stackWith(busyLedger(), "{}"), "a", options{since: "7d", notes: &notes})
	require.NoError(t, err)
	assert.Regexp(t, `\na +[1-9]`, text, "what was recorded before tuning was turned off is still shown")
	assert.Contains(t, notes.String(), "nothing has been recorded since")
}

func TestAnUnknownPriceIsNotShownAsZero(t *testing.T) {
	record := ledger.Ledger{Periods: busyLedger().Periods[3:]}
	record.Periods[0].Teams = map[string]ledger.Team{"a": {Pods: ledger.GPUTime{Seconds: 1800, Unpriced: true}}}
	text, err := show(t, stackWith(record, ""), "a", options{since: "7d"})
	require.NoError(t, err)
	assert.Regexp(t, `(?s)\na +0.50 +0 +- .*The dollars leave out nodes with no known price`, text)

	text, err = show(t, stackWith(record, ""), "a", options{since: "7d", format: new(output.Format("json"))})
	require.NoError(t, err)
	var parsed struct{ Total map[string]any }
	require.NoError(t, json.Unmarshal([]byte(text), &parsed))
	assert.Equal(t, map[string]any{"gpuHours": 0.5, "dollars": nil}, parsed.Total)
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	for given, want := range map[string]string{
		"7d": "03-13 09:30", " 7 Days ago": "03-13 09:30", "1w": "03-13 09:30", "36h": "03-18 21:30",
		"1.5d": "03-18 21:30",
		"2mo":  "01-20 09:30", "1 month": "02-20 09:30", "2027-03-05": "03-05 00:00", "2027-3-5": "03-05 00:00",
		"2027-02": "02-01 00:00", "2027-03-05T10:00:00+02:00": "03-05 08:00",
	} {
		since, until, err := parseRange(given, "", now)
		require.NoError(t, err, given)
		assert.Equal(t, []any{"2027-" + want, now}, []any{since.Format("2006-01-02 15:04"), until}, given)
	}
	for flags, cause := range map[[2]string]string{
		{"7"}: "--since takes a time ago such as 12h", {"3m"}: `3mo`, {"-7d"}: `not "-7d"`, {""}: "--since takes",
		{"1.5mo"}: "--since takes", {"2027-02-30"}: "--since takes", {"2027-04"}: "in the future",
		{"7d", "soon"}: "--until takes", {"7d", "2027-03"}: "--since 7d is not before --until 2027-03",
	} {
		_, _, err := parseRange(flags[0], flags[1], now)
		assert.ErrorContains(t, err, cause, flags)
	}
}
