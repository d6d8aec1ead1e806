// Package sandbox runs a test binary or a command in Linux namespaces of its
// own, and starts small hosts in there, each with a real OpenSSH server.
//
// A program calls [Enter], and a test binary [EnterTest], before anything else.
// From then on it has no route to the outside, a private /run and temporary
// directory, and no process that outlives it, even after SIGKILL:
//
//	func TestMain(m *testing.M) {
//		sandbox.EnterTest()
//		suite.Main(m)
//	}
//
//	func TestSSH(t *testing.T) { suite.Run(t, "ssh") } // filters the labels "real" and "root"
//
// [StartHost] then gives a machine to log in to. Its whole file system is
// private: /usr is the system's, under an overlay, and the rest starts empty.
//
// The programs come from "make tools"; see the package tools for where they are
// looked for. How much is real depends on the caller's privileges; see [Mode].
// On other systems the package compiles, and entering fails.
package sandbox
