package pod

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

// lengths learns how long each model's context is. Only a running vLLM knows, since it depends on the GPU's free memory.
type lengths struct {
	client http.Client

	mutex sync.Mutex
	// byModel keeps a length while its model sleeps.
	byModel map[string]int
	// askAfter has an entry for each pod that has been asked.
	askAfter map[types.UID]time.Time
}

func newLengths() *lengths {
	// A transport of its own, since the default one would use a proxy from the environment.
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	return &lengths{client: client, byModel: map[string]int{}}
}

// learnFrom asks each new replica in the background, and returns the lengths that are known now, by model.
func (l *lengths) learnFrom(deployments map[string][]kube.Replica) map[string]int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	before, now := l.askAfter, time.Now()
	l.askAfter = map[types.UID]time.Time{}
	for _, replicas := range deployments {
		for _, replica := range replicas {
			l.askAfter[replica.Pod.UID] = before[replica.Pod.UID]
			if replica.CanAnswer() && now.After(before[replica.Pod.UID]) {
				l.askAfter[replica.Pod.UID] = now.Add(time.Minute)
				go l.ask(replica)
			}
		}
	}
	return maps.Clone(l.byModel)
}

// ask uses /tokenize, which unlike /v1/models needs no key of vLLM's own. After a failure, learnFrom asks again.
func (l *lengths) ask(replica kube.Replica) {
	response, err := l.client.Post("http://"+replica.Address(contract.ModelPort)+"/tokenize", "application/json", strings.NewReader(`{"prompt": ""}`))
	if err != nil {
		return
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		MaxModelLen int `json:"max_model_len"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&answer) // A server that is not vLLM gives no length.
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if response.StatusCode < http.StatusInternalServerError {
		l.byModel[replica.Names[0]], l.askAfter[replica.Pod.UID] = answer.MaxModelLen, time.Now().Add(24*time.Hour)
	}
}
