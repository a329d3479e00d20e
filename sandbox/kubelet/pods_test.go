//go:build e2e

package kubelet_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	never      = "restartPolicy: Never, "
	withClaim  = "volumes: [{name: models, persistentVolumeClaim: {claimName: models}}], "
	mountClaim = "volumeMounts: [{name: models, mountPath: /models}], "
	ended      = "containerStatuses[0].state.terminated."
	isReady    = `conditions[?(@.type=="Ready")].status`
)

func TestPodsRunFromTheirOwnSpec(t *testing.T) {
	c, restartKubelet := newCluster(t)
	c.create(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: models}, spec: {accessModes: [ReadWriteMany], capacity: {storage: 1Gi}, hostPath: {path: /unused}}}`)
	c.create(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: models}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)

	c.run("variables and volumes", variablesAndVolumes)
	c.run("exit codes and restarts", exitCodesAndRestarts)
	c.run("stopping", stopping)
	c.run("probes", probes)
	c.run("network", network)
	c.run("another image stays simulated, and says so", func(c cluster) {
		c.kubectl("run other --image=example.com/other")
		c.await("get events --field-selector=involvedObject.name=other", "No container runs.")
		c.await("logs other", "simulated")
		pod, err := c.plane.Client.CoreV1().Pods("default").Get(c.Context(), "other", metav1.GetOptions{})
		require.NoError(c, err)
		require.NoError(c, c.plane.AppendLog(c.Context(), pod, "written by a test"))
		assert.Equal(c, "written by a test\n", c.kubectl("logs other"))
	})
	c.run("a deleted node's processes get no warning, and nobody reports their end", func(c cluster) {
		c.addNode("doomed")
		c.pod("victim", "trap 'echo warned > /models/victim' TERM; echo up > /models/victim; sleep 600 & wait", never+withClaim+"nodeSelector: {name: doomed}", mountClaim)
		c.awaitFile("victim", "up\n")
		c.awaitStatus("victim", "phase", "Running")
		pid, err := strconv.Atoi(strings.TrimPrefix(c.kubectl("get pod victim -ojsonpath={.status.containerStatuses[0].containerID}"), "process://"))
		require.NoError(c, err)
		c.kubectl("delete node doomed")
		require.Eventually(c, func() bool { return syscall.Kill(pid, 0) != nil }, time.Minute, 50*time.Millisecond)
		c.awaitFile("victim", "up\n")
		c.awaitStatus("victim", "phase", string(corev1.PodRunning))
	})
	c.run("after a reboot a server starts again and a task has failed", func(c cluster) {
		c.pod("server", "echo up; sleep 600", "", "")
		c.pod("task", "sleep 600", never, "")
		c.awaitStatus("server", "phase", "Running")
		c.awaitStatus("task", "phase", "Running")
		restartKubelet()
		c.awaitStatus("task", "phase", "Failed")
		c.awaitStatus("server", "containerStatuses[0].restartCount", "1")
		c.await("logs server", "up")
	})
}

func variablesAndVolumes(c cluster) {
	c.pod("spec", `echo "$$$$ $$(id -u) $$(hostname) $(GREETING) $FROM_SECRET $NAME $(UNSET:-)" $$(cat /etc/settings/colour /opt/secret/key /etc/about/name)
		touch /etc/settings/new /new /usr/new 2>&1 | grep -c Read-only; echo kept > /models/file`,
		never+`hostname: host, volumes: [{name: settings, configMap: {name: settings}}, {name: secret, secret: {secretName: secret, items: [{key: FROM_SECRET, path: key}]}},
		  {name: about, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: "metadata.labels['name']"}}]}}, {name: models, persistentVolumeClaim: {claimName: models}}]`,
		`securityContext: {runAsUser: 65532, readOnlyRootFilesystem: true}, envFrom: [{secretRef: {name: secret}}],
		 env: [{name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: GREETING, value: "hello-$(NAME)"},
		   {name: ABSENT, valueFrom: {secretKeyRef: {name: none, key: none, optional: true}}}],
		 volumeMounts: [{name: settings, mountPath: /etc/settings}, {name: secret, mountPath: /opt/secret}, {name: about, mountPath: /etc/about}, {name: models, mountPath: /models}]`)
	c.await("get events --field-selector=reason=FailedMount", `configmaps "settings" not found`)
	c.kubectl("create secret generic secret --from-literal=FROM_SECRET=hush")
	c.kubectl("create configmap settings --from-literal=colour=red")
	c.awaitStatus("spec", "phase", "Succeeded")
	assert.Contains(c, c.kubectl("logs spec"), "1 65532 host hello-spec hush spec  redhushspec\n3\n")
	assert.Contains(c, c.kubectl("logs spec"), "UNSET", "a reference to no variable stays as it is")
	c.kubectl("delete pod spec")

	c.pod("later", "cat /models/file", never+withClaim, mountClaim)
	c.await("logs later", "kept")
	c.pod("root", "true", never, "securityContext: {runAsNonRoot: true}")
	c.awaitStatus("root", "containerStatuses[0].state.waiting.reason", "CreateContainerConfigError")
}

func exitCodesAndRestarts(c cluster) {
	c.pod("report", "echo noise; printf cause > /dev/termination-log; exit 3", never, "")
	c.pod("fallback", "printf 'last words' >&2; exit 4", never, "terminationMessagePolicy: FallbackToLogsOnError")
	c.pod("second-try", "test -e /leftover && exit 9; touch /leftover; test -e /models/tried || { touch /models/tried; exit 1; }", "restartPolicy: OnFailure, "+withClaim, mountClaim)
	c.pod("crashing", "echo start >> /models/starts; wc -l < /models/starts; exit 1", withClaim, mountClaim)
	c.awaitStatus("report", "phase", "Failed")
	c.awaitStatus("report", ended+"exitCode", "3")
	c.awaitStatus("report", ended+"message", "cause")
	c.awaitStatus("fallback", ended+"message", "last words")
	c.awaitStatus("second-try", "phase", "Succeeded")
	c.awaitStatus("second-try", "containerStatuses[0].restartCount", "1")
	c.await("get pod crashing -ojsonpath={.status.containerStatuses[0].state.waiting}", "0s restarting")
	assert.Regexp(c, `^\d\n$`, c.kubectl("logs crashing --previous"))
	c.kubectl("delete pod crashing")
}

func stopping(c cluster) {
	c.pod("polite", "trap 'sleep 1; echo saved; exit 0' TERM; echo up; sleep 600 & wait", "", "lifecycle: {preStop: {sleep: {seconds: 1}}}")
	c.await("logs polite", "up")
	follow := c.command("logs", "-f", "polite")
	log, err := follow.StdoutPipe()
	require.NoError(c, err)
	require.NoError(c, follow.Start())
	lines := bufio.NewReader(log)
	_, _ = lines.ReadString('\n')
	c.kubectl("delete pod polite")
	rest, _ := io.ReadAll(lines)
	assert.Equal(c, "saved\n", string(rest))
	assert.NoError(c, follow.Wait(), "following a log ends with its container")

	// As process 1 it has no default action for SIGTERM.
	c.pod("deaf", "echo up; exec sleep 600", "terminationGracePeriodSeconds: 2", "")
	c.await("logs deaf", "up")
	c.kubectl(`patch pod deaf -p {"metadata":{"finalizers":["example.com/keep"]}}`)
	asked := time.Now()
	c.kubectl("delete pod deaf --wait=false")
	c.awaitStatus("deaf", ended+"exitCode", "137")
	assert.GreaterOrEqual(c, time.Since(asked), 2*time.Second, "it was killed within its grace period")
}

func probes(c cluster) {
	const server = "cd /models; exec python -m http.server 8000 "
	probe := func(kind, path string, failures int) string {
		return kind + "Probe: {httpGet: {path: /" + path + ", port: web}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: " + strconv.Itoa(failures) + "}, "
	}
	const ports = "ports: [{name: web, containerPort: 8000}], "
	c.pod("probed", server, withClaim+"terminationGracePeriodSeconds: 1", mountClaim+ports+probe("startup", "started", 600)+probe("readiness", "ready", 1)+probe("liveness", "alive", 2))
	c.pod("hidden", server+"--bind 127.0.0.1", withClaim+"terminationGracePeriodSeconds: 1", mountClaim+"readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}")
	change := func(name, script string) { c.pod(name, "cd /models; "+script, never+withClaim, mountClaim) }

	c.await("get events --field-selector=involvedObject.name=probed", "Startup probe failed: HTTP probe failed with statuscode: 404")
	change("start", "touch alive started")
	c.await("get events --field-selector=involvedObject.name=probed", "Readiness probe failed")
	c.awaitStatus("probed", isReady, "False")
	change("ready", "touch ready")
	c.awaitStatus("probed", isReady, "True")
	c.awaitStatus("probed", "containerStatuses[0].restartCount", "0")
	change("hang", "rm alive started")
	c.awaitStatus("probed", "containerStatuses[0].restartCount", "1")
	c.awaitStatus("hidden", isReady, "False")
	c.kubectl("delete pods probed hidden")
}

func network(c cluster) {
	for _, name := range []string{"one", "two"} {
		c.pod(name, "cd /tmp; hostname > name; exec python -m http.server 8000", "hostname: "+name+", subdomain: peers", "readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}")
		c.kubectl("label pod " + name + " app=web")
	}
	c.create(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {name: two}, ports: [{port: 80, targetPort: 8000}]}}`)
	c.create(`{apiVersion: v1, kind: Service, metadata: {name: peers}, spec: {clusterIP: None, selector: {app: web}}}`)
	c.awaitStatus("one", isReady, "True")
	c.awaitStatus("two", isReady, "True")
	c.pod("caller", `python -c "
import urllib.request as r
print([r.urlopen(f'http://{host}/name').read().decode().strip() for host in ('web', 'web.default.svc.cluster.local', 'one.peers:8000', 'two.peers:8000')])"`, "restartPolicy: OnFailure", "")
	c.await("logs caller", "['two', 'two', 'one', 'two']")

	forward := c.command("port-forward", "--address=127.0.0.1", "service/web", ":80")
	output, err := forward.StdoutPipe()
	require.NoError(c, err)
	require.NoError(c, forward.Start())
	line, _ := bufio.NewReader(output).ReadString('\n')
	require.Contains(c, line, "Forwarding from")
	for range 2 {
		response, err := http.Get("http://" + strings.Fields(line)[2] + "/name")
		require.NoError(c, err)
		body, _ := io.ReadAll(response.Body)
		assert.NoError(c, response.Body.Close())
		assert.Equal(c, "two\n", string(body))
	}

	// A server of the test's own stands for the internet.
	outside, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(c, err)
	defer func() { _ = outside.Close() }()
	go func() {
		_ = http.Serve(outside, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from outside") }))
	}()
	c.pod("download", `python -c "
import http.client, os
way = http.client.HTTPConnection(os.environ['HTTPS_PROXY'].removeprefix('http://'))
way.set_tunnel('`+outside.Addr().String()+`')
way.request('GET', '/')
print(way.getresponse().read())"`, never, "")
	c.await("logs download", "from outside")
}
