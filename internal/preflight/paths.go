package preflight

import (
	"fmt"
	"path"
	"strings"

	"gke-gpu-platform/internal/contract"
)

// VolumeDir is where a run's pod has its namespace's volume.
const VolumeDir = contract.ModelsMountPath

// DataSetName refuses a path that leaves the volume. The name of a ConfigMap or of a Hugging Face dataset never does.
func DataSetName(name string) error {
	if !strings.HasPrefix(resolve(VolumeDir+"/datasets", strings.TrimPrefix(name, "datasets/")), VolumeDir+"/") {
		return fmt.Errorf("dataSetName %s leaves the volume; give a ConfigMap's name, a path under datasets/ on the volume, or a Hugging Face id (owner/name)", quote(name))
	}
	return nil
}

// BaseModel refuses a path that leaves the volume. It is not for a stack with its own trainer image, which may hold the model.
func BaseModel(name string) error {
	if !strings.HasPrefix(resolve(VolumeDir, name)+"/", VolumeDir+"/") {
		return fmt.Errorf("baseModel %s leaves the volume; give a folder on the volume, such as runs/NAME-UID/model, or a Hugging Face id (owner/name)", quote(name))
	}
	return nil
}

// StartFrom refuses a path that leaves the volume.
func StartFrom(name string) error {
	if !strings.HasPrefix(resolve(VolumeDir, name)+"/", VolumeDir+"/") {
		return fmt.Errorf("startFrom %s leaves the volume; give a run's name, or a folder on the volume, such as runs/NAME-UID", quote(name))
	}
	return nil
}

func resolve(folder, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(folder, name)
}
