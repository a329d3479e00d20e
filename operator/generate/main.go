// Generate writes the page docs/parameters.md, and copies the files that the stack shares with the operator into the
// stack's module. A shared module would not count in the hash that tags the image, and importers would need a second replace line.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"gke-gpu-platform/operator/preflight"
)

//go:generate go run .

var forTheStack = strings.NewReplacer(
	"package platform", "package contract",
	`"gke-gpu-platform/operator/platform"`, `platform "gke-gpu-platform/internal/contract"`,
)

func main() {
	if err := errors.Join(
		os.WriteFile("../../docs/parameters.md", []byte(parametersPage(preflight.AllRules())), 0o644),
		copyFiles("contract", "platform/contract.go", "platform/overview.go", "platform/serving.go", "platform/sizing.go"),
		copyFiles("preflight", "preflight/parameters.go", "preflight/paths.go", "preflight/together.go", "trainer/parameters.json"),
	); err != nil {
		log.Fatal(err)
	}
}

func copyFiles(toPackage string, files ...string) error {
	for _, file := range files {
		source, err := os.ReadFile(filepath.Join("..", file))
		if err != nil {
			return err
		}
		text := string(source)
		if filepath.Ext(file) == ".go" {
			text = "// Code generated from operator/" + file + " by make generate. DO NOT EDIT.\n\n" + forTheStack.Replace(text)
		}
		if err := os.WriteFile(filepath.Join("../../internal", toPackage, filepath.Base(file)), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
