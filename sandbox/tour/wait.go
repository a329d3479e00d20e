package tour

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// stallTimeout is how long the tour waits with no change. It is long, since a model's first download shows no progress.
const stallTimeout = 15 * time.Minute

// part is one thing that the tour reports on. An error from look means that waiting will not help.
type part struct {
	name string
	look func(context.Context) (finding, error)
}

// finding has either a result, or what the part is waiting for.
type finding struct {
	result          string
	stage, progress string
}

// await returns each part's result, and shows their progress meanwhile.
func (t *tour) await(ctx context.Context, parts []part) ([]string, error) {
	results, stages := make([]string, len(parts)), make([]string, len(parts))
	shown, changed := "", time.Now()
	defer t.showProgress("")
	for {
		var waiting []string
		for i, part := range parts {
			if results[i] != "" {
				continue
			}
			found, err := part.look(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", part.name, err)
			}
			if results[i] = found.result; found.result != "" {
				continue
			}
			waiting = append(waiting, strings.TrimSpace(fmt.Sprint(part.name, ": ", found.stage, " ", found.progress)))
			if !t.OnTerminal && found.stage != stages[i] {
				fmt.Println(waiting[len(waiting)-1])
			}
			stages[i] = found.stage
		}
		if len(waiting) == 0 {
			return results, nil
		}
		if line := strings.Join(waiting, " | "); line != shown {
			shown, changed = line, time.Now()
			t.showProgress(line)
		} else if time.Since(changed) > stallTimeout {
			return nil, fmt.Errorf("nothing has changed for %s: %s", stallTimeout, line)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

// showProgress rewrites a terminal's last line.
func (t *tour) showProgress(line string) {
	if !t.OnTerminal {
		return
	}
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && width > 0 {
		line = fmt.Sprintf("%.*s", width-1, line)
	}
	fmt.Print("\r\x1b[K", line)
}
