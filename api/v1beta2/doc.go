// Package v1beta2 holds the Runner and MultiRunner kinds. They extend those of the community's gitlab-runner-operator,
// whose manifests apply unchanged.
//
// +groupName=gitlab.k8s.alekc.dev
// +kubebuilder:object:generate=true
package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=. output:crd:dir=../../deploy/crds
//go:generate go run ../../tools/crdgen ../..

// GroupVersion is that of both kinds.
var GroupVersion = schema.GroupVersion{Group: "gitlab.k8s.alekc.dev", Version: "v1beta2"}

// AddToScheme registers both kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Runner{}, &RunnerList{}, &MultiRunner{}, &MultiRunnerList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
