// Package shoot takes the directory of "gardenadm bootstrap" and an empty
// Kubernetes cluster to a running control plane.
//
// [Load] reads the Shoot and what belongs to it, has Gardener's admission check
// and complete it, and derives the Worker, Infrastructure and DNSRecord. [Run]
// installs Gardener's controllers in the cluster and goes on with the package
// handover. All of that is done by Gardener's own code, at [GardenerVersion].
//
// This is a module of its own because it imports all of Gardener. A program
// that has a Worker already needs only the library's main module.
package shoot
