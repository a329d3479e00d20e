package adapters

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/serving"
)

var stack = &platform.Platform{Details: platform.Details{MainNamespace: "main", Gateway: true}}

func model(name, base string, live bool) serving.Model {
	return serving.Model{
		Model:      platform.Model{Server: platform.Server{Names: []string{name}, Base: base, LiveAdapters: live, MaxRank: 64, Adapters: map[string]string{name + "-tuned": "/models/a"}}, MaxReplicas: 1},
		Deployment: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}},
	}
}

var models = []serving.Model{model("fixed", "org/fixed", false), model("chat", "Org/Base", true), model("own", "/models/own", true)}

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
		{v1.ReasonAsleep, func(r *v1.ModelTuning) {
			r.Spec.StartFrom, r.Spec.BaseModel, r.Status.BaseModel = "first", "org/default", "org/base"
		}},
		{v1.ReasonNoBaseModel, func(r *v1.ModelTuning) { r.Spec.StartFrom, r.Status.BaseModel = "first", "runs/first/model" }},
		{v1.ReasonNotSucceeded, func(r *v1.ModelTuning) {
			r.Spec.StartFrom, r.Spec.BaseModel, r.Status.State = "first", "org/default", v1.Running
		}},
		{v1.ReasonAdaptersFixed, func(r *v1.ModelTuning) { r.Spec.BaseModel = "org/fixed" }},
		{v1.ReasonFullModel, func(r *v1.ModelTuning) { r.Spec.Method = "full" }},
		{v1.ReasonNameTaken, func(r *v1.ModelTuning) { r.Spec.ServeAs = "Chat" }},
		{v1.ReasonNameTaken, func(r *v1.ModelTuning) { r.Spec.ServeAs = "fixed-tuned" }},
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
	assert.Equal(t, v1.ReasonNoGateway, decide(&platform.Platform{}, nil, []*v1.ModelTuning{finished("team", "run")}, nil)[0].reason)
}

func TestARefusalOutlastsSleep(t *testing.T) {
	c := decide(stack, models, []*v1.ModelTuning{finished("team", "run")}, nil)[0]
	c.run.Status.Conditions = []metav1.Condition{c.condition(progress{refusal: "it has use_dora"}, source{})}
	assert.Contains(t, c.condition(progress{}, source{}).Message, "use_dora")
	assert.Equal(t, v1.ReasonServing, c.condition(progress{answers: true}, source{}).Reason)
}

func TestANameStaysWithItsRunAndThenWithItsTeam(t *testing.T) {
	before := map[string]serving.Adapter{"tickets": {ID: "c-holder", Namespace: "ours"}}
	older, successor, holder := finished("theirs", "a-older"), finished("ours", "b-successor"), finished("ours", "c-holder")
	older.Status.Conditions = []metav1.Condition{{Type: v1.Served, Status: metav1.ConditionFalse}}
	refusals := func(runs ...*v1.ModelTuning) map[string]string {
		messages := map[string]string{}
		for _, c := range decide(stack, models, runs, before) {
			messages[c.run.Name] = c.message
			assert.Equal(t, c.holdsName() || c.run == successor, c.model != nil, "only the holder and its successor are loaded")
		}
		return messages
	}
	all := refusals(older, successor, holder)
	assert.Empty(t, all["c-holder"])
	assert.Contains(t, all["b-successor"], "the run c-holder")
	assert.Contains(t, all["a-older"], "by a run in another namespace.")
	assert.Empty(t, refusals(older, successor)["b-successor"])

	before, holder.Status.Conditions = nil, []metav1.Condition{{Type: v1.Served, Status: metav1.ConditionTrue}}
	assert.Empty(t, refusals(older, holder)["c-holder"], "also when the list has been deleted")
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
