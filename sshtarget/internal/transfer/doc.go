// Package transfer moves files to and from a machine. To add a file operation,
// write a method of [Client] from the calls of package remote, and export and
// document it in sshtarget's files.go.
//
// An upload (write.go, sync*.go) first writes to a private temporary directory
// beside the target, which the code calls a stage. When the machine has
// confirmed that everything has arrived, the files are renamed into place, or
// published. A large upload also uses extra SSH connections (upload_extra.go).
// Downloads (read.go) stream the output of cat or tar. Only [Client.FS] uses
// SFTP.
package transfer
