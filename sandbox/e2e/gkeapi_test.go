//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/yaml"
)

// gkeAPI is a mock of GKE's API for Google's real provider. It stores what it is sent and refuses nothing.
// What it adds follows Google's API reference, and was not recorded from Google.
type gkeAPI struct {
	// meddles makes it report fields that the stack never set.
	meddles atomic.Bool
	mutex   sync.Mutex
	stored  map[string]object
}

const (
	addedToACluster = `{status: RUNNING, legacyAbac: {}, masterAuth: {clusterCaCertificate: ""}, networkConfig: {defaultSnatStatus: {}}, ipAllocationPolicy: {stackType: IPV4}}`
	addedToAPool    = `{status: RUNNING, config: {kubeletConfig: {cpuManagerPolicy: none}, resourceLabels: {goog-gke-node-pool-provisioning-model: on-demand}}}`

	setOnAClusterByOthers = `{description: by hand, networkConfig: {enableMultiNetworking: true},
	  maintenancePolicy: {window: {maintenanceExclusions: {by-hand: {startTime: "2027-12-20T00:00:00Z", endTime: "2027-12-27T00:00:00Z"}}}}}`
	setOnAPoolByOthers = `{queuedProvisioning: {enabled: true}, config: {ephemeralStorageLocalSsdConfig: {}, advancedMachineFeatures: {threadsPerCore: "2"}}}`
)

// fillIn adds the fields that a resource lacks.
func fillIn(resource object, fields string) object {
	var more object
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(fields, "\t", "")), &more); err != nil {
		panic(err)
	}
	var add func(into, more object)
	add = func(into, more object) {
		for key, value := range more {
			// A stack that names exclusions of its own means those and no others.
			if inner, both := into[key].(object); both && key != "maintenanceExclusions" {
				add(inner, value.(object))
			} else if into[key] == nil || into[key] == "" {
				into[key] = value
			}
		}
	}
	add(resource, more)
	return resource
}

func (g *gkeAPI) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	var sent struct{ Cluster, NodePool object }
	_ = json.NewDecoder(request.Body).Decode(&sent) // Most requests have no body.
	at, answer := request.URL.Path, object{"name": "operation", "status": "DONE"}
	switch {
	case request.Method == http.MethodConnect:
		w.WriteHeader(http.StatusForbidden)
	case sent.Cluster != nil:
		cluster := fillIn(sent.Cluster, addedToACluster)
		cluster["location"] = path.Base(path.Dir(at))
		cluster["networkConfig"].(object)["network"], cluster["networkConfig"].(object)["subnetwork"] = cluster["network"], cluster["subnetwork"]
		g.stored[path.Join(at, cluster["name"].(string))] = cluster
	case sent.NodePool != nil:
		g.stored[path.Join(at, sent.NodePool["name"].(string))] = fillIn(sent.NodePool, addedToAPool)
	case request.Method != http.MethodGet || strings.Contains(at, "/operations/"):
	case g.stored[at] == nil:
		w.WriteHeader(http.StatusNotFound)
		answer = object{"error": object{"code": http.StatusNotFound}}
	case !g.meddles.Load():
		answer = g.stored[at]
	case strings.Contains(at, "/nodePools/"):
		answer = fillIn(g.stored[at], setOnAPoolByOthers)
	default:
		answer = fillIn(g.stored[at], setOnAClusterByOthers)
	}
	_ = json.NewEncoder(w).Encode(answer)
}
