package toolchain

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writeProgram(t *testing.T, path, script string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	return path
}

func TestBubblewrapIsTheMachinesOwnOrComesFromCondaForge(t *testing.T) {
	bin := t.TempDir()
	t.Setenv(CacheVariable, t.TempDir())
	t.Setenv("PATH", bin)
	_, err := Bubblewrap()
	assert.ErrorContains(t, err, "install bubblewrap")

	writeProgram(t, filepath.Join(bin, "micromamba"), `/bin/mkdir -p "$5/bin" && : >"$5/bin/bwrap"`)
	path, err := Bubblewrap()
	require.NoError(t, err)
	assert.FileExists(t, path)

	own := writeProgram(t, filepath.Join(bin, "bwrap"), "")
	path, err = Bubblewrap()
	require.NoError(t, err)
	assert.Equal(t, own, path)
}
