// Package health asks a cluster whether it works: its API servers, its Nodes, the
// pods of its control plane, and the login to each machine.
//
// [Check] logs in to all machines, and [Look] uses a login that you have. Both
// reach an API server through SSH, with the kubeconfig that is on its machine, so
// they need no route to it and no credentials of their own. They change nothing
// in that cluster or on a machine.
package health
