// Package owncluster marks a Cluster resource whose Shoot and CloudProfile come
// from our manifests alone. The handover replaces those, where it would merge
// into another writer's.
package owncluster

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const annotation = "gardenboot/own-cluster"

// Mark marks a Cluster as ours.
func Mark(cluster *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(cluster, annotation, "true") }

// Marked reports whether a Cluster is ours.
func Marked(cluster metav1.ObjectMeta) bool { return cluster.Annotations[annotation] == "true" }
