package extension

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// This file marks the objects that gardenboot stores in a cluster as its
// own, with the version of their format. Every later release must be able to read them.

// The label that says whose an object is, and our value for it.
const (
	OwnerLabel = "app.kubernetes.io/managed-by"
	Owner      = "gardenboot"
)

// FormatAnnotation holds the version of an object's format.
const FormatAnnotation = "gardenboot/format"

// Format is the version of one kind of stored object; each kind counts its own.
type Format string

// Put marks an object as ours, and as having this format.
func (f Format) Put(meta *metav1.ObjectMeta) {
	metav1.SetMetaDataLabel(meta, OwnerLabel, Owner)
	metav1.SetMetaDataAnnotation(meta, FormatAnnotation, string(f))
}

// Check returns an error unless obj has this format.
func (f Format) Check(obj client.Object) error {
	if found := obj.GetAnnotations()[FormatAnnotation]; found != string(f) {
		return flow.Permanent(fmt.Errorf("%s has the format %q, and this release reads only %q: use the release of gardenboot that made it, or a newer one",
			await.Name(obj), found, f))
	}
	return nil
}

// Ours reports whether obj has our label.
func Ours(obj metav1.Object) bool { return obj.GetLabels()[OwnerLabel] == Owner }

const ownClusterAnnotation = "gardenboot/own-cluster"

// MarkOwnCluster records that a Cluster's Shoot and CloudProfile come from our
// manifests alone. In a marked Cluster the handover replaces both. In any other, it
// merges the manifests into what is there.
func MarkOwnCluster(cluster *metav1.ObjectMeta) {
	metav1.SetMetaDataAnnotation(cluster, ownClusterAnnotation, "true")
}

// IsOwnCluster reports whether a Cluster has the mark of [MarkOwnCluster].
func IsOwnCluster(cluster metav1.ObjectMeta) bool {
	return cluster.Annotations[ownClusterAnnotation] == "true"
}
