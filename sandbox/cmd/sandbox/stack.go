package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/workspace"
)

const smallModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

// selectStack makes the stack and its config file, if they are missing, and selects it.
func selectStack(w workspace.Workspace) error {
	if _, err := os.Stat(w.Path("bin", "pulumi")); err != nil {
		return errors.New("the sandbox's tools are not installed; run `make up` first")
	}
	if _, err := os.Stat(w.StackFile(stack)); errors.Is(err, fs.ErrNotExist) {
		if err := w.CopyConfig("Pulumi.dev.yaml", stack); err != nil {
			return err
		}
	}
	_, err := process.Output(w.Command("pulumi", "stack", "select", "--create", stack))
	return err
}

// chooseSmallModel puts a model that a laptop can serve and tune into the stack's file, unless that names one.
func chooseSmallModel(w workspace.Workspace) error {
	text, err := os.ReadFile(w.StackFile(stack))
	var file cloud.Props
	if err := errors.Join(err, yaml.Unmarshal(text, &file)); err != nil {
		return err
	}
	// Keys may or may not have the project's name before them.
	for key := range file.Object("config") {
		section := file.Object("config").Object(key)
		if section["model"] != nil || section["sampleSpec"] != nil {
			return nil
		}
	}
	fmt.Printf("Setting llm.model and tuning.sampleSpec in Pulumi.%s.yaml to %s, which runs on a CPU\n", stack, smallModel)
	_, err = process.Output(w.Command("pulumi", "config", "set-all", "--path",
		"--plaintext", "llm.model="+smallModel,
		"--plaintext", "tuning.sampleSpec.baseModel="+smallModel,
		"--plaintext", "tuning.sampleSpec.serveAs=sample",
		"--plaintext", "tuning.sampleSpec.parameters.learningRate=0.001",
		"--plaintext", "tuning.sampleSpec.parameters.numberOfEpochs=2",
	))
	return err
}
