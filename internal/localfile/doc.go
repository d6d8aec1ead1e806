// Package localfile reads and writes files on the user's own computer: text as editors
// save it, SSH keys, and files with credentials that must be replaced in one step.
package localfile
