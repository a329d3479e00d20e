// Package v1 is the ModelTuning API. The CRD in crds/ is generated from it.
//
// +kubebuilder:object:generate=true
// +groupName=myorg.example.com
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go tool -modfile=../../hack/tools/go.mod controller-gen object paths=.
//go:generate sh -c "crd=$DOLLAR(go tool -modfile=../../hack/tools/go.mod controller-gen crd paths=. output:stdout) && printf '%s\\n' \"${DOLLAR}crd\" > ../../crds/modeltunings.yaml"

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "myorg.example.com", Version: "v1"}

// AddToScheme registers the API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ModelTuning{}, &ModelTuningList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
