package toolchain

import (
	"context"
	"os/exec"

	"gke-gpu-platform/sandbox/process"
)

func hasMicromamba() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

func fromCondaForge(ctx context.Context, into string, packages ...string) error {
	args := []string{"create", "--yes", "--quiet", "--prefix", into, "--override-channels", "--channel", "conda-forge"}
	_, err := process.Output(exec.CommandContext(ctx, "micromamba", append(args, packages...)...))
	return err
}
