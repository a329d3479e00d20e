// Generate writes what follows from the trainer's parameters.json: its page in the docs, and a copy
// of package preflight for the Pulumi program, whose module may not import the operator's.
// It runs in the package's folder.
package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gke-gpu-platform/operator/preflight"
	"gke-gpu-platform/operator/trainer"
)

const (
	page    = "../../docs/parameters.md"
	copyDir = "../../internal/preflight"

	header = "// Code generated from operator/preflight by make generate. DO NOT EDIT.\n\n"
	doc    = `// Package preflight is a copy of the operator's checks of a run, so that a preview can make them too.
package preflight

import _ "embed"

//go:embed parameters.json
var document []byte
`
	introduction = `<!-- Generated from operator/trainer/parameters.json by make generate. Do not edit. -->
# Parameters

What the built-in [trainer](trainer.md) takes in a [ModelTuning](modeltuning.md)'s ` + "`spec.parameters`" + `. Values are strings: quote numbers.
A misspelt name or a value out of range fails the run at once with ` + "`BadParameter`" + `, before it has a Job or a GPU.
A run with its own ` + "`image` or `command`" + ` may have any parameters.

| name | default | allowed | meaning |
|---|---|---|---|
`
)

func main() {
	if err := errors.Join(os.WriteFile(page, []byte(manual(preflight.AllRules())), 0o644), copyPackage()); err != nil {
		log.Fatal(err)
	}
}

func copyPackage() error {
	files := map[string]string{"doc.go": header + doc, "parameters.json": string(trainer.Parameters)}
	for _, name := range []string{"parameters.go", "paths.go"} {
		source, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		files[name] = header + string(source)
	}
	err := os.MkdirAll(copyDir, 0o755)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(copyDir, name), []byte(content), 0o644))
	}
	return err
}

func manual(rules preflight.Rules) string {
	text := introduction
	for _, rule := range rules.Parameters {
		text += fmt.Sprintf("| `%s` | %s | %s | %s |\n", rule.Name, defaultOf(rule), allowed(rule), rule.Meaning)
	}
	text += "\n## The default learning rate\n\n| `objective` | `full` | `lora`, `qlora` |\n|---|---|---|\n"
	for _, objective := range slices.Sorted(maps.Keys(rules.LearningRates)) {
		rates := rules.LearningRates[objective]
		text += fmt.Sprintf("| `%s` | %s | %s |\n", objective, rates["full"], rates["lora"])
	}
	return text
}

func defaultOf(rule preflight.Rule) string {
	switch value := strings.Trim(string(rule.Default), `"`); {
	case rule.DefaultFrom != "":
		return "as `" + rule.DefaultFrom + "`"
	case rule.Default == nil:
		return "see below"
	case value == "":
		return "none"
	default:
		return "`" + value + "`"
	}
}

func allowed(rule preflight.Rule) string {
	switch rule.Kind {
	case "text":
		return "any text"
	case "choice":
		return "`" + strings.Join(rule.Choices, "`, `") + "`"
	case "whole":
		return fmt.Sprintf("%s to %s, whole", rule.Least, rule.Most)
	}
	return fmt.Sprintf("%s to %s", rule.Least, rule.Most)
}
