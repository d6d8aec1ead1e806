// Package bastion opens a jump host through Gardener's Bastion extension
// resource, and dials through it.
//
// [Open] creates the resource and returns once it has logged in. The result is
// an [sshtarget.Dialer]; [Bastion.Close] removes it again. [New] gives the same
// in the four steps of a Gardener component. [List], [ReadAccess] and [Remove]
// serve tools that look after Bastions which other runs have made.
//
// Several runs can share one Bastion, and the last to close deletes it. One of
// them is its holder, whose options decide what it looks like.
//
// Each Bastion gets a client key and a host key of its own, kept in a Secret
// beside it. The host key goes into the user data, so that the first connection
// is already verified. Whoever can read the Bastion or the VM's metadata can
// therefore read that key and pose as the bastion; [Options.HostKeys] avoids
// this. The keys of the machines behind the bastion never reach it.
package bastion
