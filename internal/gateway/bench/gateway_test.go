//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var systemPrompt = strings.Repeat("You route support tickets to a queue. ", 27)

func chat(model, question, moreFields string) string {
	return fmt.Sprintf(`{"model":%q,%s"messages":[{"role":"system","content":%q},{"role":"user","content":%q}]}`, model, moreFields, systemPrompt, question)
}

// client is one connection. It does little work itself, since it shares the cores with what it measures.
type client struct {
	net.Conn
	replies *bufio.Reader
	key     string
}

func dial(t *testing.T, to server) client {
	conn, err := net.Dial("tcp", to.address)
	require.NoError(t, err)
	return client{conn, bufio.NewReader(conn), to.key}
}

func (c client) send(t *testing.T, body string) io.Reader {
	_, _ = fmt.Fprintf(c, "POST /v1/chat/completions HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", c.key, len(body), body)
	response, err := http.ReadResponse(c.replies, nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	return response.Body
}

func (c client) ask(t *testing.T, body string) {
	_, err := io.Copy(io.Discard, c.send(t, body))
	require.NoError(t, err)
}

// load returns the requests a second, and the median milliseconds, of that many clients which each wait for their answer.
func load(t *testing.T, to server, model string, clients int) (rate, milliseconds float64) {
	times, body, began := make([][]float64, clients), chat(model, "I was charged twice.", ""), time.Now()
	var running sync.WaitGroup
	for i := range clients {
		running.Go(func() {
			c := dial(t, to)
			for sent := time.Now(); sent.Sub(began) < 2*time.Second; sent = time.Now() {
				c.ask(t, body)
				times[i] = append(times[i], time.Since(sent).Seconds()*1000)
			}
			assert.NoError(t, c.Close())
		})
	}
	running.Wait()
	all := slices.Concat(times...)
	return float64(len(all)) / time.Since(began).Seconds(), median(all)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func report(t *testing.T, what string, figure float64, bound string, target float64) {
	line := fmt.Sprintf("%s: %.2f (target: %s %g)", what, figure, bound, target)
	if bound == "at most" && figure > target || bound == "at least" && figure < target {
		t.Error("MISSED", line)
	} else {
		fmt.Println(line)
	}
}

func TestBenchProxies(t *testing.T) {
	model := startOwn(t, "model")
	servers := map[string]server{"direct": model, "nginx": startNginx(t, model), "LiteLLM": startLiteLLM(t, model)}
	load(t, servers["LiteLLM"], "m", 32) // Its workers go on starting after it listens.
	token := newToken(t)
	ours := startOwn(t, "gateway", model.address)
	servers["ours"], servers["ours, for an adapter"] = ours, ours
	servers["ours, with a token, for an adapter"] = server{ours.address, ours.pid, token}
	names, rates, latencies := []string{"direct", "nginx", "LiteLLM", "ours", "ours, for an adapter", "ours, with a token, for an adapter"}, map[string][]float64{}, map[string][]float64{}
	// They take turns, so that a busy moment costs each of them alike.
	for range 5 {
		for _, name := range names {
			asked := "m"
			if strings.HasSuffix(name, "adapter") {
				asked = adapter
			}
			rate, _ := load(t, servers[name], asked, 32)
			_, latency := load(t, servers[name], asked, 1)
			rates[name], latencies[name] = append(rates[name], rate), append(latencies[name], latency)
		}
	}
	for _, name := range names {
		fmt.Printf("%s: %.0f requests a second, %.3f ms\n", name, median(rates[name]), median(latencies[name]))
	}
	for _, name := range names[3:] {
		report(t, name+": milliseconds that it adds", median(latencies[name])-median(latencies["direct"]), "at most", 1)
		report(t, name+": requests a second against nginx's", median(rates[name])/median(rates["nginx"]), "at least", 0.4)
	}
	report(t, "its requests a second against LiteLLM's", median(rates["ours"])/median(rates["LiteLLM"]), "at least", 10)
}

func TestBenchOpenStreams(t *testing.T) {
	ours := startOwn(t, "gateway", startOwn(t, "model").address)
	var streams []io.Reader
	for range 2000 {
		c := dial(t, ours)
		t.Cleanup(func() { _ = c.Close() })
		streams = append(streams, c.send(t, chat(adapter, "Tell me a story.", `"stream":true,`)))
	}
	// That is about twenty seconds of each stream.
	for range 100 {
		for _, stream := range streams {
			_, err := io.CopyN(io.Discard, stream, 60)
			require.NoError(t, err)
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", ours.pid))
	require.NoError(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	_, err = fmt.Sscan(peak, &kiB)
	require.NoError(t, err)
	report(t, "MiB at the peak with 2,000 open streams", kiB/1024, "at most", 256)
}

// Every conversation's first turn must miss, so 0.95 is the best that can be reached. A random choice would reach 0.80.
func TestBenchPrefixes(t *testing.T) {
	const conversations, turns, clients = 1000, 20, 64
	var requests [4]atomic.Int64
	var hits, next atomic.Int64
	var replicas []string
	for i := range requests {
		var seen sync.Map
		replica := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if _, known := seen.LoadOrStore(gjson.GetBytes(body, "messages.1.content").Str, true); known {
				hits.Add(1)
			}
			requests[i].Add(1)
			time.Sleep(20 * time.Millisecond)
			_, _ = io.WriteString(w, answer)
		}))
		defer replica.Close()
		replicas = append(replicas, replica.Listener.Addr().String())
	}
	ours := startOwn(t, "gateway", replicas...)
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			c := dial(t, ours)
			for conversation := next.Add(1); conversation <= conversations; conversation = next.Add(1) {
				body := chat("m", fmt.Sprint("This is ticket ", conversation), "")
				for range turns {
					c.ask(t, body)
					body = strings.TrimSuffix(body, "]}") + `,{"role":"assistant","content":"Go on."},{"role":"user","content":"There is more."}]}`
				}
			}
			assert.NoError(t, c.Close())
		})
	}
	running.Wait()
	var most int64
	for i := range requests {
		most = max(most, requests[i].Load())
	}
	report(t, "share of requests whose replica has seen their conversation", float64(hits.Load())/(conversations*turns), "at least", 0.9)
	report(t, "the busiest replica's requests against its share", float64(most)*4/(conversations*turns), "at most", 1.25)
}
