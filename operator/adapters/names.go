package adapters

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/serving"
)

// maxAdapters keeps the map of names, and each pod's list of adapters, within the size of one object.
const maxAdapters = 500

// claim is a run's request for a name.
type claim struct {
	run *v1.ModelTuning
	// model is nil unless the adapter is to be loaded. That is so for a name's holder, and for the run that is next in line.
	model *serving.Model
	// reason is empty if the run has the name.
	reason, message string
}

func (c claim) id() string { return string(c.run.UID) }

func (c claim) holdsName() bool { return c.reason == "" }

func (c *claim) refuse(reason, format string, args ...any) {
	c.model, c.reason, c.message = nil, reason, fmt.Sprintf(format, args...)
}

// decide gives each name to one run. before is who had the names until now.
func decide(p *platform.Platform, models []serving.Model, runs []*v1.ModelTuning, before map[string]serving.Adapter) []claim {
	// Names that differ only in letter case count as one, so that nobody can catch another's typing errors.
	takenBy := map[string]*v1.ModelTuning{}
	for _, model := range models {
		for _, name := range model.Names {
			takenBy[strings.ToLower(name)] = nil
		}
		for name := range model.Adapters {
			takenBy[strings.ToLower(name)] = nil
		}
	}
	// A name stays with its run. When that run lets go, one of the same namespace comes before any other that waits.
	precedence := func(run *v1.ModelTuning) int {
		switch holder, held := before[run.Spec.ServeAs]; {
		case holder.ID == string(run.UID):
			return 0
		case holder.Namespace == run.Namespace:
			return 1
		case !held && servedNow(run): // The list was deleted.
			return 2
		}
		return 3
	}
	slices.SortFunc(runs, func(a, b *v1.ModelTuning) int {
		return cmp.Or(precedence(a)-precedence(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})

	claims, granted, hasSuccessor := make([]claim, len(runs)), 0, map[string]bool{}
	for i, run := range runs {
		c, name := &claims[i], strings.ToLower(run.Spec.ServeAs)
		c.run = run
		c.findModel(p, models)
		holder, taken := takenBy[name]
		switch {
		case taken && c.model != nil:
			model := c.model
			c.refuse(v1.ReasonNameTaken, "The name %s is taken by %s. Choose another serveAs.", run.Spec.ServeAs, describeHolder(holder, run))
			// The successor is loaded beforehand, so that no request waits when the name moves.
			hasResult := run.Status.State == v1.Succeeded && filepath.IsLocal(run.Status.Output)
			if hasResult && holder != nil && holder.Namespace == run.Namespace && !hasSuccessor[name] {
				c.model, hasSuccessor[name] = model, true
			}
		case c.model != nil && run.Status.State != v1.Succeeded:
			c.refuse(v1.ReasonNotSucceeded, "The adapter is served once the run has succeeded.")
		case c.model != nil && !filepath.IsLocal(run.Status.Output):
			c.refuse(v1.ReasonNoResult, "The run's status.output names no folder on the volume, so there is nothing to serve.")
		case c.model != nil && granted >= maxAdapters:
			c.refuse(v1.ReasonTooManyAdapters, "The stack serves %d runs, which is the limit. Clear serveAs on one of them.", maxAdapters)
		case c.model != nil:
			takenBy[name], granted = run, granted+1
		}
	}
	return claims
}

func describeHolder(holder, viewer *v1.ModelTuning) string {
	switch {
	case holder == nil:
		return "a model or an adapter in the stack's config"
	case holder.Namespace == viewer.Namespace:
		return "the run " + holder.Name + ", and passes to this run when that one's serveAs is cleared"
	}
	return "a run in another namespace"
}

// findModel also looks at a run that has not finished, so that its owner hears early of what would stop it.
func (c *claim) findModel(p *platform.Platform, models []serving.Model) {
	spec := &c.run.Spec
	if !p.Gateway {
		c.refuse(v1.ReasonNoGateway, "The stack has no gateway. Set gateway.enabled to true, and run pulumi up.")
		return
	}
	if spec.Method == "full" {
		c.refuse(v1.ReasonFullModel, "A run with method full leaves a whole model, and no adapter. Serve its status.output as models.NAME.model.")
		return
	}
	// With startFrom, only the trainer can tell the base model. The adapter's rank is then checked when it is loaded.
	if spec.StartFrom != "" && c.run.Status.State != v1.Succeeded {
		c.refuse(v1.ReasonNotSucceeded, "The adapter is served once the run has succeeded.")
		return
	}
	c.refuse(v1.ReasonNoBaseModel, "No served model is %s, and an adapter works only on the model that it was tuned from. Add it to the stack's models.", tunedFrom(c.run))
	// The trainer's default is below any limit that is worth having, and a run's own trainer is checked when its adapter is loaded.
	rank, _ := strconv.Atoi(strings.TrimSpace(string(spec.Parameters["loraRank"])))
	for i := range models {
		switch model := &models[i]; {
		case !isBaseOf(model.Base, c.run, p):
		case !model.LiveAdapters:
			c.refuse(v1.ReasonAdaptersFixed, "The model %s takes no adapter while it runs; see docs/serving.md for the images and arguments that allow it.", model.Names[0])
		case rank > model.MaxRank && !spec.OwnTrainer() && spec.StartFrom == "":
			c.refuse(v1.ReasonRankTooHigh, "The adapter's rank is %d, and the model %s takes %d at most. Raise --max-lora-rank in its args.", rank, model.Names[0], model.MaxRank)
		default:
			c.model, c.reason, c.message = model, "", ""
			return
		}
	}
}

func tunedFrom(run *v1.ModelTuning) string { return cmp.Or(run.Status.BaseModel, run.Spec.BaseModel) }

func isBaseOf(base string, run *v1.ModelTuning, p *platform.Platform) bool {
	given := path.Clean(strings.TrimSpace(tunedFrom(run)))
	if !path.IsAbs(base) {
		return strings.EqualFold(base, given)
	}
	// The same path on a team's volume is another model.
	return !p.IsTeam(run.Namespace) && (base == given || base == path.Join(platform.ModelsMountPath, given))
}
