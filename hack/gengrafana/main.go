// Command gengrafana writes the dashboard's file for Grafana. `make generate` runs it.
package main

import (
	"log"
	"os"

	"gke-gpu-platform/monitoring/panels"
)

func main() {
	dashboard, err := panels.Grafana()
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile("grafana-dashboard.json", append(dashboard, '\n'), 0o644); err != nil {
		log.Fatal(err)
	}
}
