package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// startProbes probes until running ends. The channel closes if the startup or liveness probe gives up.
func (c *container) startProbes(running context.Context) <-chan struct{} {
	gaveUp := make(chan struct{})
	set := func(change func(*corev1.ContainerStatus)) {
		c.edit(func(status *corev1.ContainerStatus) {
			if running.Err() == nil {
				change(status)
			}
		})
	}
	go func() {
		started := true
		if probe := c.spec.StartupProbe; probe != nil {
			c.probe(running, "Startup", probe, func(passed bool) bool { started = passed; return false })
		}
		if !started {
			close(gaveUp)
			return
		}
		set(func(status *corev1.ContainerStatus) {
			status.Started, status.Ready = new(true), c.spec.ReadinessProbe == nil
		})
		if probe := c.spec.ReadinessProbe; probe != nil {
			go c.probe(running, "Readiness", probe, func(passed bool) bool {
				set(func(status *corev1.ContainerStatus) { status.Ready = passed })
				return true
			})
		}
		if probe := c.spec.LivenessProbe; probe != nil {
			c.probe(running, "Liveness", probe, func(passed bool) bool {
				if !passed {
					close(gaveUp)
				}
				return passed
			})
		}
	}()
	return gaveUp
}

// probe calls verdict whenever the passes or the failures in a row reach their threshold, until verdict returns false.
func (c *container) probe(running context.Context, kind string, probe *corev1.Probe, verdict func(passed bool) bool) {
	var passes, failures int32
	period := time.Duration(probe.PeriodSeconds) * time.Second
	// A real kubelet's first probe comes at a random point of the first period. Here it comes after a second, so that pods get ready sooner.
	for delay := time.Duration(probe.InitialDelaySeconds)*time.Second + time.Second; sleep(running, delay); delay = period {
		if err := c.check(running, probe); err == nil {
			passes, failures = passes+1, 0
		} else if running.Err() == nil {
			passes, failures = 0, failures+1
			c.events.Eventf(c.pod, corev1.EventTypeWarning, "Unhealthy", "%s probe failed: %v", kind, err)
		}
		if (passes == probe.SuccessThreshold || failures == probe.FailureThreshold) && !verdict(passes > 0) {
			return
		}
	}
}

func (c *container) check(ctx context.Context, probe *corev1.Probe) error {
	if probe.TCPSocket != nil {
		conn, err := c.place.Dial(c.place.IP(), c.portNumber(probe.TCPSocket.Port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	get := probe.HTTPGet
	if get == nil || get.Scheme == corev1.URISchemeHTTPS {
		return errors.New("the sandbox runs only tcpSocket probes and plain httpGet probes")
	}
	port := c.portNumber(get.Port)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s:%d/%s", c.place.IP(), port, strings.TrimPrefix(get.Path, "/")), nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	client := http.Client{Timeout: time.Duration(probe.TimeoutSeconds) * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return c.place.Dial(c.place.IP(), port) },
	}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", response.StatusCode)
	}
	return nil
}

func (c *container) portNumber(port intstr.IntOrString) int32 {
	for _, named := range c.spec.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			return named.ContainerPort
		}
	}
	return port.IntVal
}
