// Package owncluster marks a Cluster resource whose Shoot and CloudProfile come from
// our manifests alone. In a marked Cluster the handover replaces both. In any other,
// it merges the manifests into what is there.
package owncluster

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const annotation = "gardenboot/own-cluster"

// Mark marks a Cluster as ours.
func Mark(cluster *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(cluster, annotation, "true") }

// Marked reports whether a Cluster is ours.
func Marked(cluster metav1.ObjectMeta) bool { return cluster.Annotations[annotation] == "true" }
