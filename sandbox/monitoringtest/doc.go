// Package monitoringtest checks the alert rules and the dashboard with Prometheus's own promtool.
// maketest holds them to what the running pods export.
package monitoringtest
