package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ReadJSON decodes a file. A missing file is no error, and leaves into unchanged.
func ReadJSON(file string, into any) error {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// WriteJSON writes a temporary file and renames it into place, so that no reader sees half of it.
func WriteJSON(file string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	scratch, err := os.CreateTemp(filepath.Dir(file), "partial-*")
	if err != nil {
		return err
	}
	_, err = scratch.Write(data)
	if err := errors.Join(err, scratch.Close()); err != nil {
		return err
	}
	return os.Rename(scratch.Name(), file)
}

// Lock waits for an exclusive lock on a file. The kernel releases it if the holder dies.
func Lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	}
	return func() { _ = file.Close() }, nil
}
