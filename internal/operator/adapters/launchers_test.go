package adapters

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

func replicaOf(model kube.Model, uid string, loaded ...string) kube.Replica {
	ready := corev1.PodStatus{PodIP: "127.0.0.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	meta := metav1.ObjectMeta{UID: types.UID(uid), Annotations: map[string]string{contract.ModelAnnotation: "{}"}}
	holdings := kube.Holdings{Loaded: map[string]string{}}
	for _, id := range loaded {
		holdings.Loaded[id] = "vllm-" + id
	}
	return kube.Replica{Server: model.Server, Holdings: holdings, Pod: &corev1.Pod{ObjectMeta: meta, Status: ready}}
}

func TestALauncherIsAskedOnlyWhileItHasSomethingToSay(t *testing.T) {
	asked, state := 0, "waiting"
	launcher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked++
		assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
		assert.NoError(t, json.NewEncoder(w).Encode(reply{"id": {State: state}}))
	}))
	defer launcher.Close()
	l := newLaunchers(filepath.Join(t.TempDir(), "token"), launcher.Listener.Addr().(*net.TCPAddr).Port)
	told := list{replicaOf(models[1], "pod"), map[string]listing{"id": {ID: "id"}}}
	expect := func(again time.Duration, times int) {
		t.Helper()
		assert.Equal(t, again, l.tell(t.Context(), []list{told}))
		assert.Equal(t, times, asked)
	}
	expect(withoutToken, 0)
	require.NoError(t, os.WriteFile(l.tokenFile, []byte("token"), 0o600))
	expect(whileLoading, 1)
	state = refused
	expect(whileRefused, 2)
	state = loaded
	expect(0, 3)
	expect(0, 3)
	told.replica.Restarts++
	expect(0, 4)
	told.adapters["other"] = listing{}
	expect(0, 5)
}

func TestEachPodIsListedTheAdaptersOfItsOwnModelAndWhereToGetThem(t *testing.T) {
	chat := models[1]
	chat.MountsVolume = true
	serves, lacks, outgoing := replicaOf(chat, "serves", "theirs"), replicaOf(chat, "lacks"), replicaOf(chat, "outgoing")
	outgoing.Base = "org/old"
	theirs, ours, old := finished("team", "theirs"), finished("main", "ours"), finished("team", "old")
	ours.Spec.ServeAs, old.Spec.ServeAs, old.Spec.BaseModel = "ours", "old", "org/old"
	v := view{models: []kube.Model{chat}, replicas: map[string][]kube.Replica{"": {serves, lacks, outgoing}}}
	r := reconciler{platform: stack, launchers: newLaunchers("", 8001)}
	r.launchers.exchanges = map[start]*exchange{startOf(serves): {said: reply{"theirs": {State: loaded, Path: "/copy"}}}}

	lists := r.listsFor(v, decide(stack, v.served(), []*v1.ModelTuning{theirs, ours, old}, nil), map[string]source{"team": {url: "http://export"}})
	id := kube.ConfigAdapterID("/models/a")
	ofConfig := listing{ID: id, Names: []string{"chat-tuned"}, Folder: "/models/a"}
	assert.Equal(t, map[string]listing{
		id:       ofConfig,
		"ours":   {ID: "ours", Names: []string{"ours"}, Namespace: "main", Folder: "/models/runs/ours/model"},
		"theirs": {ID: "theirs", Namespace: "team", URL: "http://export/theirs", ServedElsewhere: true, Peer: "http://127.0.0.1:8001/copy"},
	}, lists[1].adapters)
	assert.Equal(t, map[string]listing{id: ofConfig, "old": {ID: "old", Namespace: "team", URL: "http://export/old"}}, lists[2].adapters)
}

func TestAPodOfVersion2GetsNoTeamsAdapterThatItDidNotHave(t *testing.T) {
	pod := replicaOf(models[1], "pod")
	pod.Pod.Annotations = nil
	stored := &corev1.ConfigMap{Data: map[string]string{"adapters.json": `{"tickets": {"id": "held", "namespace": "b"}}`}}
	v := view{models: models[1:2], replicas: map[string][]kube.Replica{"": {pod}}, stored: stored}
	runs := []*v1.ModelTuning{finished("a", "waited"), finished("b", "elder"), finished("b", "held")}
	claims := decide(stack, v.served(), runs, kube.AdaptersIn(stored))
	assert.Equal(t, "held", claims[0].id())

	r := reconciler{platform: stack, launchers: newLaunchers("", 8001)}
	listed := r.listsFor(v, claims, nil)[0].adapters
	assert.Equal(t, "held", listed["tickets"].ID)
	assert.NotContains(t, listed, "waited")
	assert.NotContains(t, listed, "elder")
}
