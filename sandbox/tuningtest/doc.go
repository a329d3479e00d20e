// Package tuningtest runs the real operator, under its own RBAC, against a real control plane.
// Pods are simulated: a test sets their status, or runs their command as local processes.
//
// The tests need the build tag e2e, and the benchmarks the tag bench.
package tuningtest
