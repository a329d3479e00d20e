//go:build e2e

package maketest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/harness"
)

func (u user) reboot(t *testing.T) {
	u.sh(t, "kill -9 "+strings.Join(harness.Processes(u.Workspace), " ")+" || true")
}

func (u user) assertOnLoopback(t *testing.T) {
	addresses := listeners(t, harness.Processes(u.Workspace))
	assert.GreaterOrEqual(t, len(addresses), 5, "the API server, the controllers, the scheduler, KWOK and the kubelet all listen")
	for _, address := range addresses {
		assert.Regexp(t, `^\w{6}7F$`, address, "as /proc spells an address in 127.0.0.0/8")
	}
}

var listening = regexp.MustCompile(`(?m)^ *\d+: (\w+):\w+ \S+ 0A(?: +\S+){5} +(\d+) `)

func listeners(t *testing.T, pids []string) (addresses []string) {
	open := map[string]bool{}
	for _, pid := range pids {
		descriptors, _ := filepath.Glob("/proc/" + pid + "/fd/*")
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(descriptor)
			open[target] = true
		}
	}
	v4, err := os.ReadFile("/proc/net/tcp")
	require.NoError(t, err)
	v6, _ := os.ReadFile("/proc/net/tcp6") // absent where IPv6 is off
	for _, socket := range listening.FindAllStringSubmatch(string(v4)+string(v6), -1) {
		if open["socket:["+socket[2]+"]"] {
			addresses = append(addresses, socket[1])
		}
	}
	return addresses
}
