// Package bastion opens a jump host through Gardener's Bastion extension
// resource, and dials through it.
//
// [Open] creates the resource and returns once it has logged in. The result is
// an [sshtarget.Dialer], and [Bastion.Close] removes the resource again. With
// [New] you take the steps yourself, as with a Gardener component: Deploy,
// Wait, Destroy and WaitCleanup. [List], [ReadAccess] and [Remove] are for
// tools that look after Bastions which other runs have made.
//
// Several runs of a program can share one Bastion, and the last to close
// deletes it. One of them is the holder: its options decide how the Bastion is
// configured. A guest (see [Options.Guest]) uses the Bastion as it is.
//
// Each Bastion gets a client key and a host key of its own, kept in a Secret
// beside it. The host key goes into the user data, so that the first connection
// is already verified. Whoever can read the Bastion or the VM's metadata can
// therefore read that key and pose as the bastion; [Options.HostKeys] avoids
// this. The keys of the machines behind the bastion never reach it.
package bastion
