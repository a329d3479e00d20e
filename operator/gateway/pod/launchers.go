package pod

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gke-gpu-platform/operator/platform"
	"gke-gpu-platform/operator/serving"
)

// What a launcher says of an adapter. workloads/llm/live.py has the other side.
const needsFiles, loaded, refused = "needsFiles", "loaded", "refused"

// launcher is one start of a model's container. The next start has none of its adapters.
type launcher struct {
	pod      types.UID
	restarts int32
	address  string
}

func launcherOf(pod *corev1.Pod) launcher {
	l := launcher{pod: pod.UID, address: address(pod, platform.LauncherPort)}
	for _, container := range pod.Status.ContainerStatuses {
		l.restarts += container.RestartCount
	}
	return l
}

// reply is a launcher's word on each adapter, by name.
type reply map[string]struct{ ID, State, Message string }

// launchers tells each launcher once a second which adapters it should have, and keeps the replies.
type launchers struct {
	client  http.Client
	changed chan struct{}

	mutex  sync.Mutex
	wanted map[launcher]map[string]serving.Adapter
	said   map[launcher]reply // has an entry for each launcher that a goroutine talks to
}

func newLaunchers() *launchers {
	// A transport of its own, since the default one would use a proxy from the environment.
	return &launchers{client: http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{}}, changed: make(chan struct{}, 1), said: map[launcher]reply{}}
}

func (l *launchers) replies() map[launcher]reply {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return maps.Clone(l.said)
}

func (l *launchers) tell(wanted map[launcher]map[string]serving.Adapter) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.wanted = wanted
	for to := range wanted {
		if _, talking := l.said[to]; !talking {
			l.said[to] = nil
			go l.talk(to)
		}
	}
}

func (l *launchers) talk(to launcher) {
	for ; ; time.Sleep(time.Second) {
		l.mutex.Lock()
		adapters, exists := l.wanted[to]
		if !exists {
			delete(l.said, to)
			l.mutex.Unlock()
			return
		}
		l.mutex.Unlock()
		// A launcher that does not answer is starting or busy. Its last word stands, and its probes say whether it is alive.
		if said, err := l.put(to, adapters); err == nil {
			l.record(to, said)
		}
	}
}

func (l *launchers) record(from launcher, said reply) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !maps.Equal(l.said[from], said) {
		l.said[from] = said
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
}

func (l *launchers) put(to launcher, adapters map[string]serving.Adapter) (said reply, err error) {
	body, encodeErr := json.Marshal(adapters)
	request, err := http.NewRequest(http.MethodPut, "http://"+to.address+"/adapters", bytes.NewReader(body))
	if err := errors.Join(encodeErr, err); err != nil {
		return nil, err
	}
	response, err := l.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	err = json.NewDecoder(io.LimitReader(response.Body, 4<<20)).Decode(&said)
	return said, err
}
