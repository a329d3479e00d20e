package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// prepareProcess works out the process from the image and the spec. It reports false if the pod is stopped first.
func (c *container) prepareProcess(stopping context.Context) (process Process, ready bool) {
	ready = c.retry("Failed", func() error {
		image, err := c.Pull(stopping, c.pod, c.spec.Image)
		if err != nil {
			c.wait("ErrImagePull", err.Error())
			return fmt.Errorf("failed to pull image %q: %w", c.spec.Image, err)
		}
		if process, err = c.process(stopping, image); err != nil {
			c.wait("CreateContainerConfigError", err.Error())
		}
		return err
	})
	return process, ready
}

func (c *container) process(ctx context.Context, image Image) (Process, error) {
	env, err := c.environment(ctx)
	if err != nil {
		return Process{}, err
	}
	process := Process{
		Command: env.expandAll(c.spec.Command), Env: slices.Concat(image.Env, env.list()), WorkingDir: c.spec.WorkingDir,
		Root: filepath.Join(c.Plane.PodDir(c.pod), c.spec.Name+".root"), Mounts: slices.Clone(image.Mounts),
		withoutIsolation: image.WithoutIsolation,
	}
	if len(process.Command) == 0 {
		process.Command = image.Entrypoint
	}
	process.Command = slices.Concat(process.Command, env.expandAll(c.spec.Args))
	for _, wanted := range c.spec.VolumeMounts {
		volume := c.volumes[wanted.Name]
		mount := Mount{Source: filepath.Join(volume.Source, wanted.SubPath), Target: wanted.MountPath, ReadOnly: volume.ReadOnly || wanted.ReadOnly}
		if _, missing := os.Stat(mount.Source); missing != nil {
			err = errors.Join(err, os.MkdirAll(mount.Source, 0o777))
		}
		process.Mounts = append(process.Mounts, mount)
	}
	process.Mounts = append(process.Mounts, Mount{Source: c.terminationLog(), Target: c.spec.TerminationMessagePath})
	return process, errors.Join(err, c.applySecurityContext(&process), os.WriteFile(c.terminationLog(), nil, 0o600))
}

// applySecurityContext assumes that the image's own user is root, as it is in each of the Python images.
func (c *container) applySecurityContext(process *Process) error {
	ofPod, own := firstSet(c.pod.Spec.SecurityContext), firstSet(c.spec.SecurityContext)
	process.User, process.Group = firstSet(own.RunAsUser, ofPod.RunAsUser), firstSet(own.RunAsGroup, ofPod.RunAsGroup)
	process.ReadOnlyRoot = firstSet(own.ReadOnlyRootFilesystem)
	if firstSet(own.RunAsNonRoot, ofPod.RunAsNonRoot) && process.User == 0 {
		return errors.New("container has runAsNonRoot and image will run as root")
	}
	return nil
}

// firstSet returns the value of the first pointer that is not nil, or else the zero value.
func firstSet[T any](choices ...*T) T { return *cmp.Or(cmp.Or(choices...), new(T)) }
