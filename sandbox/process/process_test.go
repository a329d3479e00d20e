package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPIDThatNowBelongsToAnotherProcessIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	running := Daemon{PIDFile: filepath.Join(dir, "running"), Marker: "61.5"}
	require.NoError(t, running.Start(exec.Command("sleep", "61.5"), filepath.Join(dir, "log")))
	require.Eventually(t, func() bool { return running.PID() != 0 }, 10*time.Second, time.Millisecond)

	stale := Daemon{PIDFile: filepath.Join(dir, "stale"), Marker: "etcd"}
	require.NoError(t, os.Link(running.PIDFile, stale.PIDFile))
	require.NoError(t, stale.Kill())
	assert.NotZero(t, running.PID())

	witness := Daemon{PIDFile: stale.PIDFile, Marker: running.Marker}
	require.NoError(t, os.Link(running.PIDFile, witness.PIDFile))
	require.NoError(t, running.Kill())
	assert.Zero(t, witness.PID())
}
