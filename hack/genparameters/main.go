// Command genparameters writes the page on the trainer's parameters. `make generate` runs it.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	"gke-gpu-platform/internal/preflight"
)

const introduction = `<!-- Generated from trainer/parameters.json by make generate. Do not edit. -->
# Parameters

What the built-in [trainer](trainer.md) takes in a [ModelTuning](modeltuning.md)'s ` + "`spec.parameters`" + `. Values are strings: quote numbers.
A misspelt name or a value out of range fails the run at once with ` + "`BadParameter`" + `, before it has a Job or a GPU.
A run with its own ` + "`image` or `command`" + ` may have any parameters.

| name | default | allowed | meaning |
|---|---|---|---|
`

func main() {
	if err := os.WriteFile(os.Args[1], []byte(parametersPage(preflight.AllRules())), 0o644); err != nil {
		log.Fatal(err)
	}
}

func parametersPage(rules preflight.Rules) string {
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
	case "list":
		return "items between commas, each " + rule.ItemForm
	case "choice":
		return "`" + strings.Join(rule.Choices, "`, `") + "`"
	case "whole":
		return fmt.Sprintf("%s to %s, whole", rule.Least, rule.Most)
	}
	return fmt.Sprintf("%s to %s", rule.Least, rule.Most)
}
