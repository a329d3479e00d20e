package kubelet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A kubelet's delays before it restarts a container. The first restart has none.
const (
	firstBackOff   = 10 * time.Second
	longestBackOff = 5 * time.Minute
	backOffReset   = 10 * time.Minute
)

// The exit codes that container runtimes report when the process gave none.
const (
	startErrorCode = 128
	// LostExitCode is for a container that was running when its machine stopped.
	LostExitCode = 255
)

// container runs one container of a pod, and restarts it.
type container struct {
	*podWorker
	spec corev1.Container
}

// simulate pretends to run an init container whose image has no local counterpart, such as the FUSE sidecar.
func (c *container) simulate(isSidecar bool) {
	c.edit(func(status *corev1.ContainerStatus) {
		status.Ready, status.Started = true, &isSidecar
		status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}}
		if isSidecar {
			status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
		}
	})
}

// keepRunning runs the container, and restarts it as the policy says until stopping is cancelled. It reports whether the last exit code was 0.
func (c *container) keepRunning(stopping context.Context, policy corev1.RestartPolicy) bool {
	// If the sandbox's kubelet was restarted, any container that the previous one started has died with it.
	before := c.status.container(c.spec.Name)
	last := before.LastTerminationState.Terminated
	if running := before.State.Running; running != nil {
		last = &corev1.ContainerStateTerminated{ExitCode: LostExitCode, Reason: "Unknown", StartedAt: running.StartedAt, FinishedAt: metav1.Now()}
	} else if before.State.Terminated != nil {
		last = before.State.Terminated
	}

	for backOff := time.Duration(0); ; {
		if last != nil {
			c.edit(func(status *corev1.ContainerStatus) {
				status.State, status.Started = corev1.ContainerState{Terminated: last}, new(false)
				status.Ready = false
			})
			if policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && last.ExitCode == 0 || stopping.Err() != nil {
				return last.ExitCode == 0
			}
			if last.FinishedAt.Sub(last.StartedAt.Time) > backOffReset {
				backOff = 0
			}
			c.edit(func(status *corev1.ContainerStatus) { status.LastTerminationState = status.State })
			c.wait("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s", backOff, c.spec.Name))
			if !sleep(stopping, backOff) {
				continue
			}
			backOff = min(max(2*backOff, firstBackOff), longestBackOff)
		}
		process, ready := c.prepareProcess(stopping)
		if !ready {
			return false
		}
		restarts := c.status.container(c.spec.Name).RestartCount
		if last != nil {
			restarts++
		}
		last = c.runOnce(stopping, process, restarts)
	}
}

// runOnce starts the process, probes it, and returns how it ended.
func (c *container) runOnce(stopping context.Context, process Process, restarts int32) *corev1.ContainerStateTerminated {
	end := &corev1.ContainerStateTerminated{StartedAt: metav1.Now(), Reason: "Error"}
	running, exited := context.WithCancel(context.Background())
	output, err := newLog(c.Plane.LogFile(c.pod, c.spec.Name, restarts))
	if err == nil {
		process.Output = output
		end.ExitCode, err = c.place.Run(process, func(pid int) {
			c.edit(func(status *corev1.ContainerStatus) {
				status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: end.StartedAt}}
				// The count changes together with the state, since the two say which log is the previous one.
				status.ContainerID, status.RestartCount = fmt.Sprint("process://", pid), restarts
			})
			go c.supervise(running, stopping, pid)
		})
		err = errors.Join(err, output.Close())
	}
	exited()
	c.edit(func(status *corev1.ContainerStatus) { status.RestartCount = restarts }) // It may never have started.
	end.FinishedAt = metav1.Now()
	if err != nil {
		end.ExitCode, end.Reason, end.Message = startErrorCode, "StartError", err.Error()
		return end
	}
	message, _ := os.ReadFile(c.terminationLog())
	end.Message = string(lastBytes(message, terminationMessageBytes))
	if end.ExitCode == 0 {
		end.Reason = "Completed"
	} else if end.Message == "" && c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		end.Message = string(output.tail)
	}
	return end
}

// supervise ends the process when the pod stops or a probe gives up on it: first the preStop sleep,
// then SIGTERM, and SIGKILL once the grace period is over.
func (c *container) supervise(running, stopping context.Context, pid int) {
	process, _ := os.FindProcess(pid) // On Linux this is a handle to the process, so a reused id is never signalled.
	grace, endGrace := context.WithCancel(c.killed)
	defer endGrace()
	context.AfterFunc(running, endGrace)
	select {
	case <-running.Done():
		return
	case <-stopping.Done():
	case <-c.startProbes(running):
		time.AfterFunc(time.Duration(*c.pod.Spec.TerminationGracePeriodSeconds)*time.Second, endGrace)
	}
	if hooks := c.spec.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
		sleep(grace, time.Duration(hooks.PreStop.Sleep.Seconds)*time.Second)
	}
	if grace.Err() == nil {
		_ = process.Signal(syscall.SIGTERM) // It may have ended by itself.
		<-grace.Done()
	}
	_ = process.Kill()
}

func (c *container) wait(reason, message string) {
	c.edit(func(status *corev1.ContainerStatus) {
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	})
}

func (c *container) edit(change func(*corev1.ContainerStatus)) {
	c.status.edit(func() { change(containerStatus(&c.status.status, c.spec.Name)) })
}

func (c *container) terminationLog() string {
	return filepath.Join(c.Plane.PodDir(c.pod), c.spec.Name+".termination-log")
}
