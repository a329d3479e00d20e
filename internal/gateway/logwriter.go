package gateway

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	logDelay       = 50 * time.Millisecond
	logBufferBytes = 32 << 10
)

// LogWriter gathers the log's lines for a moment. A system call for each request would slow a busy gateway.
type LogWriter struct {
	To    io.Writer
	mutex sync.Mutex
	lines bytes.Buffer
}

func (w *LogWriter) Write(line []byte) (int, error) {
	w.mutex.Lock()
	if w.lines.Len() == 0 {
		time.AfterFunc(logDelay, w.Flush)
	}
	w.lines.Write(line)
	isFull := w.lines.Len() >= logBufferBytes
	w.mutex.Unlock()
	if isFull {
		w.Flush()
	}
	return len(line), nil
}

// Flush writes the lines that wait. Call it before the process ends.
func (w *LogWriter) Flush() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	_, _ = w.lines.WriteTo(w.To)
	w.lines.Reset() // Lines that can't be written must not pile up.
}
