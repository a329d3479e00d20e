package catalog

import "strings"

// Zones gain and lose GPUs often, so these lists are good for a warning and never for a refusal.
var (
	l4Zones = zones(`
		asia-east1:abc asia-northeast1:abc asia-northeast3:ab asia-south1:abc asia-southeast1:abc europe-west1:bc
		europe-west2:ab europe-west3:ab europe-west4:abc europe-west6:bc me-central2:ac northamerica-northeast1:bc
		northamerica-northeast2:ab us-central1:abc us-east1:bc us-east4:ac us-west1:ab us-west4:ac`)
	t4Zones = zones(`
		asia-east1:ac asia-east2:ac asia-northeast1:ac asia-northeast3:bc asia-south1:ab asia-southeast1:abc
		asia-southeast2:ab australia-southeast1:ac europe-central2:bc europe-west1:bcd europe-west2:ab
		europe-west3:b europe-west4:abc me-west1:bc northamerica-northeast1:c southamerica-east1:abc
		us-central1:abcf us-east1:bc us-east4:abc us-west1:ab us-west2:bc us-west3:b us-west4:ab`)
	p4Zones = zones(`
		asia-southeast1:ab australia-southeast1:ab europe-west4:bc northamerica-northeast1:bc us-central1:ac
		us-east4:abc us-west2:bc`)
	v100Zones = zones(`
		asia-east1:c europe-west4:abc us-central1:abcf us-east1:b us-west1:ab`)
	a100Zones = zones(`
		asia-northeast1:ac asia-northeast3:b asia-southeast1:ac europe-west4:ab me-west1:ac us-central1:abcf
		us-east1:b us-west1:b us-west3:b us-west4:b`)
	a100UltraZones = zones(`
		asia-southeast1:c europe-west4:a us-central1:ac us-east4:c us-east5:a`)
	h100Zones = zones(`
		asia-east1:c asia-northeast3:c asia-southeast1:bc australia-southeast2:b europe-west1:c europe-west3:c
		europe-west4:bc europe-west9:c us-central1:abc us-east4:abc us-east5:a us-west1:ab us-west4:a`)
	h100MegaZones = zones(`
		asia-northeast1:b asia-southeast1:bc australia-southeast1:c europe-west1:bc europe-west4:bc us-central1:abc
		us-east4:ab us-east5:a us-west1:ab us-west4:a`)
	h200Zones = zones(`
		asia-south1:b asia-south2:c europe-west1:b europe-west4:a us-central1:b us-east4:b us-south1:b us-west1:c`)
	b200Zones = zones(`
		asia-northeast1:b asia-southeast1:b europe-north1:c europe-west1:b europe-west4:b us-central1:b us-east1:bd
		us-east4:b us-south1:b us-west2:c us-west3:bc`)
	rtxPro6000Zones = zones(`
		asia-east1:a asia-northeast1:b asia-south1:c asia-south2:ac asia-southeast1:ab asia-southeast2:bc
		europe-north1:abc europe-west1:bc europe-west10:b europe-west2:bc europe-west4:abc europe-west8:bc
		me-central2:a southamerica-east1:ab us-central1:bcf us-east1:bd us-east4:bc us-east5:abc us-south1:ab
		us-west1:abc us-west3:a us-west4:abc`)
)

// machineZones has the zones of the machine types that Google does not offer in the same zones as their GPU's other machines.
var machineZones = map[string][]string{
	"a2-megagpu-16g": zones(`asia-southeast1:c europe-west4:ab us-central1:abcf`),
	"a3-edgegpu-8g":  zones(`asia-northeast3:c asia-south1:c northamerica-northeast2:c`),
	"g4-standard-6":  zones(`us-central1:b`),
	"g4-standard-12": zones(`us-central1:b`),
	"g4-standard-24": zones(`us-central1:b`),
}

// On returns a copy of the GPU whose Zones are those in which Google offers it on this machine type.
func (g GPU) On(machineType string) GPU {
	if own, differs := machineZones[machineType]; differs {
		g.Zones = own
	}
	return g
}

// zones expands "us-west1:ab" to us-west1-a and us-west1-b.
func zones(table string) []string {
	var expanded []string
	for entry := range strings.FieldsSeq(table) {
		region, letters, _ := strings.Cut(entry, ":")
		for _, letter := range letters {
			expanded = append(expanded, region+"-"+string(letter))
		}
	}
	return expanded
}
