package gateway

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

type writes chan string

func (w writes) Write(p []byte) (int, error) {
	w <- string(p)
	return len(p), nil
}

func TestLogLinesAreWrittenTogetherAndNoneIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		written := make(writes, 10)
		log := &LogWriter{To: written}
		write := func(line string) { _, _ = io.WriteString(log, line) }

		began := time.Now()
		write("a\n")
		write("b\n")
		assert.Equal(t, "a\nb\n", <-written)
		assert.Equal(t, logDelay, time.Since(began))

		write(strings.Repeat("c", logBufferBytes))
		assert.Len(t, written, 1, "a full buffer does not wait")
		write("d\n")
		log.Flush()
		assert.Len(t, written, 2)
	})
}
