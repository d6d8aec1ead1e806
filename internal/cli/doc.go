// Package cli holds the commands of the gardenboot tool. Two programs are built
// from it: examples/gardenboot, and the full tool in bootstrap/shoot.
//
// It only reads flags, calls the library and prints. Work that
// another program could need as well belongs in the library. What needs
// Gardener's own code comes in from the full tool's main, as [ShootLoader] does.
//
// A new command is a method of the type tool that returns a *cobra.Command. Put it in the
// cmd_*.go file of its subject, or in a new one, and list it in rootCommand and
// in testdata/flags.txt. The other files hold what commands share:
//
//	main.go           the process, the command tree, exit codes
//	cluster.go        finding the bootstrap cluster and its Worker, and reading --config-dir
//	namespace.go      the namespace, if no flag names it
//	variables.go      flags that come from GARDENBOOT_* variables
//	timeout.go        --timeout
//	login.go          the flags for keys and the Bastion; publicip.go finds the address that it admits
//	route.go          the flags for jump hosts and proxies
//	keydir.go         the directory of keys that ssh-config writes and down removes
//	session.go        logging in to one machine or to all
//	many.go           work on several machines; many_report.go prints their results
//	target.go         reaching the new cluster's API server
//	output.go         results on standard output
//	progress.go       progress and logs on standard error
package cli
