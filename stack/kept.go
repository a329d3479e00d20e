package stack

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

const bucketsOutput = "model_buckets"

// nameKeptBuckets tells of each bucket whose namespace this update removes. The bucket leaves the state and the outputs,
// and its name is generated, so this is the last chance to learn it.
func nameKeptBuckets(ctx *pulumi.Context, buckets pulumi.StringMap) {
	if len(buckets) == 0 {
		return
	}
	// This is the call behind a StackReference. That resource would keep a copy of the outputs, in which a refresh would find a change.
	var last struct {
		Outputs map[string]any `pulumi:"outputs"`
	}
	name := path.Join(ctx.Organization(), ctx.Project(), ctx.Stack())
	// A plain Invoke would refuse the answer, since other outputs in it are secret.
	if _, err := ctx.InvokePackageRaw("pulumi:pulumi:readStackOutputs", map[string]any{"name": name}, &last, ""); err != nil {
		_ = ctx.Log.Debug(fmt.Sprint("the last update's outputs can't be read: ", err), nil) // That is no reason to stop an update.
		return
	}
	before, _ := last.Outputs[bucketsOutput].(map[string]any)
	for _, namespace := range slices.Sorted(maps.Keys(before)) {
		if bucket := before[namespace]; buckets[namespace] == nil {
			_ = ctx.Log.Warn(fmt.Sprintf("Namespace %s goes. Its bucket, gs://%s, is kept, and is billed until you delete it. "+
				"To attach it to a team again: pulumi config set --path teams.%[1]s.bucket %[2]s", namespace, bucket), nil)
		}
	}
}
