package images

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/kubelet"
)

func TestLocalImagesAreTheProgramsDefaults(t *testing.T) {
	for image, file := range map[string]string{
		Trainer: "tuning/tuning.go", RL: "workload/place.go", LLM: "workload/place.go",
	} {
		config, err := os.ReadFile(filepath.Join("../../settings", file))
		require.NoError(t, err)
		assert.Contains(t, string(config), strconv.Quote(image), "pods with the program's default would no longer run")
	}
}

func TestUsersOwnVLLMGoesBeforeTheStandIn(t *testing.T) {
	bin := filepath.Join(t.TempDir(), "my team's env", "bin")
	for _, name := range []string{"python", "vllm"} {
		require.NoError(t, writeProgram(filepath.Join(bin, name), []byte("#!/bin/sh\necho "+name+` "$@"`)))
	}
	t.Setenv("PATH", bin)
	store := &Store{Project: t.TempDir(), Dir: t.TempDir()}
	serve := func() string {
		_, err := store.withVLLM(kubelet.Image{})
		require.NoError(t, err)
		output, err := exec.Command(filepath.Join(store.launchers(), "vllm"), "serve", "a model").Output()
		require.NoError(t, err)
		return string(output)
	}
	assert.Equal(t, "vllm serve a model\n", serve())
	require.NoError(t, os.Remove(filepath.Join(bin, "vllm")))
	assert.Equal(t, "python -m vllm_stand_in serve a model\n", serve())
}
