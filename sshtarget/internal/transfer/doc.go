// Package transfer moves files to and from a machine. A new file operation is a
// method of [Client] here, made of calls from package remote, with an exported
// method in sshtarget's files.go that states its contract.
//
// Uploads (write.go, sync*.go) first write to a stage, a private directory beside
// the target, and rename when all has arrived. Downloads (read.go) stream the
// output of cat or tar. Only [Client.FS] uses SFTP.
package transfer
