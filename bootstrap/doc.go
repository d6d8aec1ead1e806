// Package bootstrap takes a Gardener Worker to a login on each of its machines.
//
// [Run] deploys the Worker, waits until its Machines report addresses, opens a
// Bastion if one is asked for, logs in everywhere and returns a [Connector]:
//
//	preflight -> deploy Worker -+-> Worker ready -> Machines have addresses -+-> log in to all
//	                            +-> Bastion deployed -> bastion logged in ---+
//
// [Attach] does the same for a Worker that exists, [AttachOne] for one of its
// machines, and [AddTo] puts the steps into a graph of your own. [NewWorker],
// [WaitMachines] and [Connect] are the single steps. [Each] runs your code on
// the machines that answer, and reports the others.
//
// The cluster is the only state: killed at any point, a rerun continues and
// makes nothing twice. A failure removes the Bastion and never the Worker.
// Progress goes to [Config.Observer] and to the logr.Logger of the context.
package bootstrap
