package adapters

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gke-gpu-platform/internal/kube"
)

// What a launcher says of an adapter.
const needsFiles, loaded, refused = "needsFiles", "loaded", "refused"

// How soon a launcher is asked again. It tries a refused adapter again by itself, and may then need the files.
const whileLoading, whileRefused, withoutToken = 500 * time.Millisecond, 5 * time.Second, time.Minute

// reply is a launcher's word on each adapter, by ID. Message says why its last try failed,
// Path where it offers its copy, and Name what vLLM calls the adapter.
type reply map[string]struct{ State, Message, Path, Name string }

// start is one start of a model's container.
type start struct {
	pod      types.UID
	restarts int32
}

func startOf(replica kube.Replica) start { return start{replica.Pod.UID, replica.Restarts} }

// exchange is the last list that a launcher has taken, and its reply.
type exchange struct {
	sent  []byte
	said  reply
	fault string // why the last try to reach it failed
}

// launchers talks to the launchers of the models' pods. A new operator has forgotten the exchanges, and asks each again.
type launchers struct {
	client    http.Client
	tokenFile string
	port      int
	exchanges map[start]*exchange
}

func newLaunchers(tokenFile string, port int) *launchers {
	// A transport of its own, since the default one would use a proxy from the environment.
	return &launchers{client: http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{}}, tokenFile: tokenFile, port: port}
}

func (l *launchers) urlOf(replica kube.Replica) string { return "http://" + replica.Address(l.port) }

// replyOf returns nil for a launcher that has not answered yet.
func (l *launchers) replyOf(replica kube.Replica) reply {
	if last := l.exchanges[startOf(replica)]; last != nil {
		return last.said
	}
	return nil
}

func (l *launchers) anyNeedsFiles(id string) bool {
	for _, last := range l.exchanges {
		if last.said[id].State == needsFiles {
			return true
		}
	}
	return false
}

// tell sends each launcher its list, unless it has loaded all of that very list. It returns when to do so again, or 0.
func (l *launchers) tell(ctx context.Context, lists []list) (again time.Duration) {
	token, tokenErr := os.ReadFile(l.tokenFile)
	before := l.exchanges
	l.exchanges = map[start]*exchange{}
	var telling sync.WaitGroup
	for _, list := range lists {
		last := before[startOf(list.replica)]
		if last == nil {
			last = &exchange{}
		}
		l.exchanges[startOf(list.replica)] = last
		body, _ := json.Marshal(list.adapters) // Strings and numbers always encode.
		switch {
		case tokenErr != nil:
			last.noteFault(list.replica, fmt.Errorf("reading the operator's token: %w", tokenErr))
			again = withoutToken
		case !bytes.Equal(body, last.sent) || last.askAgainIn() > 0:
			telling.Go(func() {
				said, err := l.put(ctx, list.replica, string(token), body)
				// A launcher that does not answer is starting or busy. Its last word stands, and its probes say whether it is alive.
				if last.noteFault(list.replica, err); err == nil {
					last.sent, last.said = body, said
				}
			})
		}
	}
	telling.Wait()
	if tokenErr != nil {
		return again
	}
	for _, last := range l.exchanges {
		if wait := last.askAgainIn(); wait > 0 && (again == 0 || wait < again) {
			again = wait
		}
	}
	return again
}

// askAgainIn returns 0 once the launcher has nothing more to say.
func (e *exchange) askAgainIn() (wait time.Duration) {
	if e.fault != "" {
		return whileLoading
	}
	for _, adapter := range e.said {
		switch adapter.State {
		case loaded:
		case refused:
			wait = whileRefused
		default:
			return whileLoading
		}
	}
	return wait
}

// noteFault logs each cause once.
func (e *exchange) noteFault(replica kube.Replica, err error) {
	if err == nil {
		e.fault = ""
	} else if err.Error() != e.fault {
		e.fault = err.Error()
		slog.Info("a launcher has not taken its adapters yet", "pod", replica.Pod.Name, "cause", err)
	}
}

func (l *launchers) put(ctx context.Context, to kube.Replica, token string, body []byte) (said reply, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, l.urlOf(to)+"/adapters", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := l.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(response.Body, 8<<20))
	if err != nil {
		return nil, fmt.Errorf("reading its reply: %w", err)
	} else if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s: %.300s", response.Status, text)
	}
	err = json.Unmarshal(text, &said)
	return said, err
}
