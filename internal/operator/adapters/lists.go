package adapters

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

// listing is an adapter that a launcher should have. workloads/llm/adapter_loader.py has the other side.
type listing struct {
	ID string `json:"id"`
	// Names are for callers that reach the model without the gateway. A team's adapter has none.
	Names     []string `json:"names,omitempty"`
	Namespace string   `json:"namespace,omitempty"` // the run's; empty for an adapter of the config
	// Revision changes with the run's spec, and makes the launcher try a refused adapter again at once.
	Revision int64 `json:"revision,omitempty"`
	// The files are in Folder if the pod mounts their volume, or else at URL while a launcher needs them.
	Folder string `json:"folder,omitempty"`
	URL    string `json:"url,omitempty"`
	// With ServedElsewhere another replica has loaded it, and the pod is not ready without it. Peer has that replica's copy.
	ServedElsewhere bool   `json:"servedElsewhere,omitempty"`
	Peer            string `json:"peer,omitempty"`
}

// list is what one replica should have, by ID.
type list struct {
	replica  kube.Replica
	adapters map[string]listing
}

func (r *reconciler) listsFor(v view, claims []claim, sources map[string]source) (lists []list) {
	for _, model := range v.models {
		replicas := v.replicas[model.Deployment.Name]
		for _, replica := range replicas {
			if !replica.LiveAdapters || replica.Pod.Status.PodIP == "" {
				continue
			}
			adapters := adaptersOfConfig(model)
			for _, c := range claims {
				if c.model != nil && c.model.Deployment.Name == model.Deployment.Name && c.model.Base == replica.Base {
					adapters[c.id()] = r.listingOf(c, replica, sources[c.run.Namespace])
				}
			}
			r.offerPeers(adapters, replica, replicas)
			if replica.Pod.Annotations[contract.ModelAnnotation] == "" {
				r.listAsVersion2Did(adapters, kube.AdaptersOfVersion2(v.stored))
			}
			lists = append(lists, list{replica, adapters})
		}
	}
	return lists
}

// listAsVersion2Did is for a pod of version 2, until the upgrade has replaced it. Its launcher knows of no Names, so
// each name is listed by itself. It reloads an adapter unless the ID is the one that it was given before.
// Such a pod can keep nothing private, so it gets no team's adapter but those that it served before the upgrade.
func (r *reconciler) listAsVersion2Did(adapters map[string]listing, servedBefore []kube.Adapter) {
	for _, adapter := range slices.Collect(maps.Values(adapters)) {
		if adapter.Namespace != "" && r.platform.IsTeam(adapter.Namespace) {
			i := slices.IndexFunc(servedBefore, func(before kube.Adapter) bool { return before.ID == adapter.ID })
			if i < 0 {
				delete(adapters, adapter.ID)
				continue
			}
			adapter.Names = []string{servedBefore[i].Name}
		}
		if adapter.Namespace == "" {
			adapter.ID = adapter.Folder
		}
		for _, name := range adapter.Names {
			adapters[name] = adapter
		}
	}
}

func adaptersOfConfig(model kube.Model) map[string]listing {
	adapters := map[string]listing{}
	for _, name := range slices.Sorted(maps.Keys(model.Adapters)) {
		id := kube.ConfigAdapterID(model.Adapters[name])
		adapters[id] = listing{ID: id, Folder: model.Adapters[name], Names: append(adapters[id].Names, name)}
	}
	return adapters
}

func (r *reconciler) listingOf(c claim, replica kube.Replica, from source) listing {
	adapter := listing{ID: c.id(), Namespace: c.run.Namespace, Revision: c.run.Generation}
	if c.holdsName() && !r.platform.IsTeam(c.run.Namespace) {
		adapter.Names = []string{c.run.Spec.ServeAs}
	}
	if replica.MountsVolume && !r.platform.IsTeam(c.run.Namespace) {
		adapter.Folder = path.Join(contract.ModelsMountPath, c.run.Status.Output)
	} else if from.url != "" {
		adapter.URL = from.url + "/" + adapter.ID
	}
	return adapter
}

// offerPeers lets a new replica copy what the others serve, so that a rollout does not depend on any team's volume.
func (r *reconciler) offerPeers(adapters map[string]listing, to kube.Replica, replicas []kube.Replica) {
	for id, adapter := range adapters {
		for _, other := range replicas {
			if other.Pod.UID != to.Pod.UID && other.Has(id) && !to.Has(id) {
				adapter.ServedElsewhere = true
				if copyPath := r.launchers.replyOf(other)[id].Path; copyPath != "" && other.CanAnswer() {
					adapter.Peer = r.launchers.urlOf(other) + copyPath
				}
				adapters[id] = adapter
			}
		}
	}
}

// noteHoldings writes on each pod what its launcher has said, for the gateway. It also brings the view up to date.
func (r *reconciler) noteHoldings(ctx context.Context, v view) (err error) {
	for _, replicas := range v.replicas {
		for i, replica := range replicas {
			said := r.launchers.replyOf(replica)
			holdings := kube.Holdings{Restarts: replica.Restarts, Loaded: map[string]string{}}
			for _, id := range slices.Sorted(maps.Keys(said)) {
				if said[id].State == loaded {
					holdings.Loaded[id] = cmp.Or(said[id].Name, id) // A pod of version 2 has no other name for it.
				} else if said[id].Message != "" {
					holdings.Refused = append(holdings.Refused, id)
				}
			}
			if said == nil || maps.Equal(holdings.Loaded, replica.Loaded) && slices.Equal(holdings.Refused, replica.Refused) {
				continue
			}
			text, _ := json.Marshal(holdings) // Strings and numbers always encode.
			patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]string{kube.HoldingsAnnotation: string(text)}}})
			if patchErr := r.client.Patch(ctx, replica.Pod, client.RawPatch(types.MergePatchType, patch)); patchErr == nil {
				replicas[i].Holdings = holdings
			} else if client.IgnoreNotFound(patchErr) != nil {
				err = errors.Join(err, patchErr)
			}
		}
	}
	return err
}
