// Command trainers, run in the operator's module, adds the operator's figures to what plans prints.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"log"
	"os"

	"gke-gpu-platform/operator/platform"
)

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var use map[string]any
		var given struct {
			GPUs, Units     int
			Usable, Sidecar platform.Amount
		}
		if err := errors.Join(json.Unmarshal(lines.Bytes(), &use), json.Unmarshal(lines.Bytes(), &given)); err != nil {
			log.Fatal(err)
		}
		if use["user"] == "tuning" {
			p, pool := &platform.Platform{Sidecar: given.Sidecar}, platform.Pool{UnitsPerNode: given.Units, Amount: given.Usable}
			use["request"], use["limit"] = p.PodSize(pool, given.GPUs)
			use["mounts"], use["footprint"] = true, p.Footprint(pool, given.GPUs)
		}
		if err := json.NewEncoder(os.Stdout).Encode(use); err != nil {
			log.Fatal(err)
		}
	}
}
