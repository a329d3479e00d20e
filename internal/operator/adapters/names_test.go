package adapters

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

var stack = &contract.Platform{MainNamespace: "main", Gateway: true}

func model(name, base string, live bool) kube.Model {
	return kube.Model{
		Model:      contract.Model{Server: contract.Server{Names: []string{name}, Base: base, LiveAdapters: live, MaxRank: 64, Adapters: map[string]string{name + "-tuned": "/models/a"}}, MaxReplicas: 1},
		Deployment: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}},
	}
}

var models = []kube.Model{model("fixed", "org/fixed", false), model("chat", "Org/Base", true), model("own", "/models/own", true)}

func finished(namespace, name string) *v1.ModelTuning {
	return &v1.ModelTuning{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)},
		Spec:       v1.Spec{BaseModel: "org/base", Method: "lora", ServeAs: "tickets"},
		Status:     v1.Status{State: v1.Succeeded, Output: "runs/" + name + "/model"},
	}
}

func TestTheConditionSaysWhyARunIsNotServed(t *testing.T) {
	for _, c := range []struct {
		reason string
		change func(*v1.ModelTuning)
	}{
		{v1.ReasonAsleep, func(*v1.ModelTuning) {}},
		{v1.ReasonAsleep, func(r *v1.ModelTuning) { r.Namespace, r.Spec.BaseModel = "main", "own/" }},
		{v1.ReasonAsleep, func(r *v1.ModelTuning) { r.Spec.Parameters = map[string]v1.Text{"loraRank": "64"} }},
		{v1.ReasonRankTooHigh, func(r *v1.ModelTuning) { r.Spec.Parameters = map[string]v1.Text{"loraRank": "65"} }},
		{v1.ReasonNoBaseModel, func(r *v1.ModelTuning) { r.Spec.BaseModel = "/models/own" }},
		{v1.ReasonNoBaseModel, func(r *v1.ModelTuning) { r.Spec.BaseModel, r.Status.State = "org/other", v1.Running }},
		{v1.ReasonNoBaseModel, func(r *v1.ModelTuning) { r.Spec.BaseModel, r.Status = "Qwen/Qwen3-0.6B", v1.Status{} }},
		{v1.ReasonAsleep, func(r *v1.ModelTuning) {
			r.Spec.StartFrom, r.Spec.BaseModel, r.Status.BaseModel = "first", "org/default", "org/base"
		}},
		{v1.ReasonNoBaseModel, func(r *v1.ModelTuning) { r.Spec.StartFrom, r.Status.BaseModel = "first", "runs/first/model" }},
		{v1.ReasonNotSucceeded, func(r *v1.ModelTuning) {
			r.Spec.StartFrom, r.Spec.BaseModel, r.Status.State = "first", "org/default", v1.Running
		}},
		{v1.ReasonAdaptersFixed, func(r *v1.ModelTuning) { r.Spec.BaseModel = "org/fixed" }},
		{v1.ReasonFullModel, func(r *v1.ModelTuning) { r.Spec.Method = "full" }},
		{v1.ReasonNameTaken, func(r *v1.ModelTuning) { r.Namespace, r.Spec.ServeAs = "main", "Chat" }},
		{v1.ReasonAsleep, func(r *v1.ModelTuning) { r.Spec.ServeAs = "chat" }},
		{v1.ReasonNameTaken, func(r *v1.ModelTuning) { r.Namespace, r.Spec.ServeAs = "main", "fixed-tuned" }},
		{v1.ReasonNotSucceeded, func(r *v1.ModelTuning) { r.Status.State = v1.Failed }},
		{v1.ReasonNoResult, func(r *v1.ModelTuning) { r.Status.Output = "" }},
		{v1.ReasonNoResult, func(r *v1.ModelTuning) { r.Status.Output = "runs/../../etc" }},
	} {
		run := finished("team", "run")
		c.change(run)
		condition := decide(stack, models, []*v1.ModelTuning{run}, nil)[0].condition(progress{}, source{})
		assert.Equal(t, c.reason, condition.Reason, condition.Message)
		assert.Equal(t, c.reason == v1.ReasonAsleep, condition.Status == metav1.ConditionTrue)
	}
	assert.Equal(t, v1.ReasonNoGateway, decide(&contract.Platform{}, nil, []*v1.ModelTuning{finished("team", "run")}, nil)[0].reason)
}

func TestARefusalOutlastsSleep(t *testing.T) {
	c := decide(stack, models, []*v1.ModelTuning{finished("team", "run")}, nil)[0]
	c.run.Status.Conditions = []metav1.Condition{c.condition(progress{refusal: "it has use_dora"}, source{})}
	assert.Contains(t, c.condition(progress{}, source{}).Message, "use_dora")
	assert.Equal(t, v1.ReasonServing, c.condition(progress{answers: true}, source{}).Reason)
}

func TestANameIsItsTeamsAndStaysWithItsRun(t *testing.T) {
	before := []kube.Adapter{{Name: "tickets", ID: "d-holder", Namespace: "ours"}}
	theirs, holder := finished("theirs", "a-theirs"), finished("ours", "d-holder")
	next, last := finished("ours", "b-next"), finished("ours", "c-last")
	last.Spec.ServeAs = "Tickets"
	refusals := func(runs ...*v1.ModelTuning) map[string]string {
		messages := map[string]string{}
		for _, c := range decide(stack, models, runs, before) {
			if !c.holdsName() {
				messages[c.run.Name] = c.condition(progress{}, source{}).Message
			}
			assert.NotNil(t, c.model, "a run that waits for its name is loaded too")
		}
		return messages
	}
	all := refusals(theirs, next, last, holder)
	assert.Len(t, all, 2)
	assert.Regexp(t, "taken by the run d-holder.* answers as ft:ours:b-next", all["b-next"])
	assert.Contains(t, refusals(theirs, last, next)["c-last"], "the run b-next")

	before, holder.Status.Conditions = nil, []metav1.Condition{{Type: v1.Served, Status: metav1.ConditionTrue}}
	assert.NotContains(t, refusals(next, holder), "d-holder", "also when the list has been deleted")
}

func TestAMistakeInShareWithIsPointedOut(t *testing.T) {
	p := &contract.Platform{MainNamespace: "main", Gateway: true, Namespaces: map[string]contract.Namespace{"main": {}, "b": {}}}
	run := finished("a", "run")
	run.Spec.ShareWith = []string{"*", "main", "b"}
	assert.Empty(t, sharingNote(p, run))
	run.Spec.ShareWith = []string{"b", "bb"}
	assert.Contains(t, sharingNote(p, run), "does not have: bb.")
	run.Namespace = "main"
	assert.Contains(t, sharingNote(p, run), "no effect")
}

func TestOldVersionsCrowdOutNoName(t *testing.T) {
	runs := []*v1.ModelTuning{finished("other", "youngest")}
	for i := range maxAdapters {
		runs = append(runs, finished("team", fmt.Sprint(i)))
	}
	loaded := map[string]bool{}
	for _, c := range decide(stack, models, runs, nil) {
		if c.model != nil {
			loaded[c.run.Name] = true
		}
	}
	assert.Len(t, loaded, maxAdapters)
	assert.Contains(t, loaded, "youngest")
}

func TestServedRunsHaveALimit(t *testing.T) {
	var runs []*v1.ModelTuning
	for i := range maxAdapters + 1 {
		runs = append(runs, finished("team", fmt.Sprint(i)))
		runs[i].Spec.ServeAs = fmt.Sprint(i)
	}
	claims := decide(stack, models, runs, nil)
	assert.Empty(t, claims[maxAdapters-1].reason)
	assert.Equal(t, v1.ReasonTooManyAdapters, claims[maxAdapters].reason)
}
