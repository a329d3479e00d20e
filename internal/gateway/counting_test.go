package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const done = "data: [DONE]\n\n"

func (w *world) awaitTokens(model string, prompt, completion int) {
	w.t.Helper()
	w.awaitMetric(fmt.Sprintf(`gateway_tokens_total{key="app",kind="prompt",model=%q,team="main"} %d`, model, prompt))
	w.awaitMetric(fmt.Sprintf(`gateway_tokens_total{key="app",kind="completion",model=%q,team="main"} %d`, model, completion))
}

// choiceEvent is as vLLM writes it. Its text imitates the members that the gateway looks for.
func choiceEvent(model string, index, padding int, usage string) string {
	text := `\"usage\": \"choices\":[] ` + strings.Repeat("x", padding)
	return fmt.Sprintf(`data: {"model":%q,"choices":[{"index":%d,"text":"%s"}]%s,"prompt_text":null}`+"\n\n", model, index, text, usage)
}

func running(prompt, completion int) string {
	return fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"total_tokens":0,"completion_tokens":%d}`, prompt, completion)
}

// The paddings put the end of the gateway's buffer at each byte of the usage.
func TestNoOptionTurnsCountingOffAndOnlyAClientThatAskedSeesIt(t *testing.T) {
	events := func(model, usage string) (text string) {
		for padding := bufferBytes - 250; padding < bufferBytes; padding++ {
			text += choiceEvent(model, 0, padding, usage) + choiceEvent(model, 0, 0, usage)
		}
		return text
	}
	last := func(model string) string {
		return `data: {"model":"` + model + `","choices":[]` + running(7, 3) + "}\n\n"
	}
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, theID+allUsage, gjson.GetBytes(body, "model").Str+gjson.GetBytes(body, "stream_options").Raw)
		sayEvents(events(theID, running(7, 1))+last(theID)+done)(w, r)
	})
	plain, asked := events("org/tuned", "")+done, 0
	for options, want := range map[string]string{
		`"stream": true`: plain, `"stream": 1`: plain, `"stream": "Yes"`: plain, `"stream": true, "stream_options": null`: plain,
		`"stream_options": {}, "stream": true`: plain, `"stream": true, "stream_options": {"include_usage": false}`: plain,
		`"stream": true, "stream_options": {"include_usage": true}`:                                 events("org/tuned", "") + last("org/tuned") + done,
		`"stream": true, "stream_options": {"include_usage": true, "continuous_usage_stats": true}`: events("org/tuned", running(7, 1)) + last("org/tuned") + done,
	} {
		for _, body := range []string{` { "model" : "org/tuned", ` + options + `}`, `{` + options + `, "mod\u0065l": "org\/tuned"}`} {
			_, text := w.ask(chat, body)
			require.True(t, want == text, body)
			asked++
		}
	}
	w.awaitTokens("org/tuned", 7*asked, 3*asked)
	w.awaitMetric(fmt.Sprint(`gateway_first_byte_seconds_count{model="m"} `, asked))
}

func TestTheUsageIsFoundWhereverItIsAndNothingPassesForIt(t *testing.T) {
	const usage, fake = `"usage":{"input_tokens":5,"cache_read_input_tokens":2,"output_tokens":3}`, `{"usage":{"input_tokens":0}}`
	long := `"ids":[` + strings.Repeat("1234,", 5000) + `5]`
	answers := []string{
		`{"model":"ID",` + usage + `}`,
		`{"model":"ID",` + usage + `,` + long + `,"metadata":` + fake + `}`,
		`event: response.completed` + "\n" + `data: {"response":{` + long + `,"model":"ID",` + usage + `,"tools":[` + fake + `]}}` + "\n\n",
	}
	for padding := bufferBytes - 150; padding < bufferBytes; padding++ {
		answers = append(answers, `{"text":"`+strings.Repeat("x", padding)+`","model":"ID",`+usage+`}`)
	}
	w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer := strings.Replace(answers[gjson.GetBytes(body, "answer").Int()], "ID", theID, 1)
		if strings.HasPrefix(answer, "event") {
			sayEvents(answer)(w, r)
		} else {
			w.Header().Set("Content-Length", fmt.Sprint(len(answer)))
			say(answer)(w, r)
		}
	})
	for i, answer := range answers {
		_, text := w.ask("POST /v1/responses", fmt.Sprintf(`{"model": "org/tuned", "answer": %d, "input": %q}`, i, strings.Repeat("y", 200*i)))
		require.True(t, strings.Replace(answer, "ID", "org/tuned", 1) == text, i)
	}
	w.awaitTokens("org/tuned", 7*len(answers), 3*len(answers))
}

func TestAClientThatLeavesIsCountedAsFarAsItGot(t *testing.T) {
	delta := func(name string) string { return "event: " + name + "\ndata: {}\n\n" }
	for _, c := range []struct {
		path, events       string
		prompt, completion int
	}{
		// Two prompts, with two choices each.
		{completionsPath, choiceEvent("m", 0, 0, running(5, 1)) + choiceEvent("m", 1, 0, running(5, 2)) + choiceEvent("m", 3, 0, running(4, 1)) + choiceEvent("m", 0, 0, running(5, 3)), 9, 6},
		{"/v1/messages", `data: {"message":{"usage":{"input_tokens":8,"output_tokens":0}}}` + "\n\n" + strings.Repeat(delta("content_block_delta"), 2), 8, 2},
		// These two have reported nothing yet. The body has 40 bytes.
		{"/v1/responses", delta("response.created") + strings.Repeat(delta("response.output_text.delta"), 4), 10, 4},
		{chatPath, "", 10, 0},
	} {
		ctx, leave := context.WithCancel(t.Context())
		w := newWorld(t, patient, func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.ReadAll(r.Body); c.events == "" {
				leave()
			} else {
				sayEvents(c.events+"last\n")(w, r)
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		if response, err := w.send(ctx, "POST "+c.path, strings.NewReader(`{"model": "m", "stream": true, "n":   2}`)); err == nil {
			for lines := bufio.NewScanner(response.Body); lines.Scan() && lines.Text() != "last"; {
			}
		}
		leave()
		w.awaitTokens("m", c.prompt, c.completion)
	}
}

func TestAnAdaptersSeriesGoSomeMinutesAfterIt(t *testing.T) {
	w := newWorld(t, patient, say(`{"usage":{"prompt_tokens":1}}`))
	w.ask(chat, `{"model": "org/tuned"}`)
	w.awaitTokens("org/tuned", 1, 0)
	series := func() (count int) {
		families, err := w.registry.Gather()
		require.NoError(t, err)
		for _, family := range families {
			count += strings.Count(family.String(), "org/tuned")
		}
		return count
	}
	without := Routes{{Model: "m"}: {}}
	w.metrics.forgetAllBut(without, time.Now().Add(time.Minute))
	assert.Equal(t, 3, series())
	w.metrics.forgetAllBut(without, time.Now().Add(6*time.Minute))
	assert.Zero(t, series())
	w.awaitMetric(`gateway_request_seconds_count{model="m"} 1`)
}
