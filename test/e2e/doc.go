// Package e2e tests the whole path from a Worker to a root shell on the
// landscape: a real API server, machine-controller-manager and OpenSSH.
package e2e
