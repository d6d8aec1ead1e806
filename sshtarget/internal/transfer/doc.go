// Package transfer moves files to and from a machine. A new file operation is a
// method of [Client] here, made of calls from package remote, with an exported
// method in sshtarget's files.go that states its contract.
//
// Uploads (write.go, sync*.go) first write to a stage, a private directory beside
// the target, and rename when the machine has confirmed that all has arrived. Large
// ones also use the link's extra logins (upload_extra.go). Downloads (read.go) stream
// the output of cat or tar. Only [Client.FS] uses SFTP.
package transfer
