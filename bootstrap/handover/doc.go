// Package handover is the rest of "gardenadm bootstrap": it takes a bootstrap
// cluster from manifests to the kubeconfig of a cluster that runs by itself.
//
// [Load] makes a [Config] of a directory. [Run] runs the whole flow, [AddTo] adds
// it to a graph of yours, and [Steps] has each step alone. The bootstrap cluster
// and the chosen machine hold all state, so a run may be killed at any point and
// started again: it goes on with the same machine, and init runs once.
//
// The CRDs, the extensions, machine-controller-manager and
// gardener-resource-manager must be there, and the Worker must be given. The
// package bootstrap/shoot makes all of these from a Shoot.
package handover
