package main

import (
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Installation is a cluster to install. It is in the Worker's namespace, and the
// Secret of the same name holds the files that handover.Load reads. crd.yaml has
// its schema.
type Installation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   InstallationSpec   `json:"spec,omitzero"`
	Status InstallationStatus `json:"status,omitzero"`
}

// InstallationSpec holds a person's requests. Any change runs the handover again.
type InstallationSpec struct {
	// RetryInit starts a failed init again, once for each new value.
	RetryInit string `json:"retryInit,omitempty"`
	// Recheck does nothing but change the spec. The run that follows logs in and
	// checks the cluster.
	Recheck string `json:"recheck,omitempty"`
	// ForceDelete lets a deletion take the machines of a running cluster.
	ForceDelete bool `json:"forceDelete,omitempty"`
}

// InstallationStatus says how far the handover has come.
type InstallationStatus struct {
	Conditions []metav1.Condition            `json:"conditions,omitempty"`
	ErrorCodes []gardencorev1beta1.ErrorCode `json:"errorCodes,omitempty"`
}

// InstallationList is a list of Installations.
type InstallationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Installation `json:"items"`
}

// DeepCopyObject implements runtime.Object. In your project, controller-gen writes it.
func (in *Installation) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	out.Status = InstallationStatus{Conditions: slices.Clone(in.Status.Conditions), ErrorCodes: slices.Clone(in.Status.ErrorCodes)}
	return &out
}

// DeepCopyObject implements runtime.Object.
func (in *InstallationList) DeepCopyObject() runtime.Object {
	out := &InstallationList{TypeMeta: in.TypeMeta, ListMeta: *in.DeepCopy()}
	for i := range in.Items {
		out.Items = append(out.Items, *in.Items[i].DeepCopyObject().(*Installation))
	}
	return out
}

func addToScheme(s *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "example.gardenboot.test", Version: "v1alpha1"}
	s.AddKnownTypes(version, &Installation{}, &InstallationList{})
	metav1.AddToGroupVersion(s, version)
	return nil
}
