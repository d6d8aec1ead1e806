// Package bootstraptest is for unit tests of installers, as net/http/httptest is
// for those of HTTP clients.
//
// [New] returns a fake cluster in which Workers, Machines, Bastions,
// Infrastructures and DNSRecords are reconciled, and a bootstrap.Config that
// reaches its machines. They are SSH servers in the test's process, with files
// in memory and programs that the test scripts:
//
//	env := bootstraptest.New(t, bootstraptest.Options{Machines: 3})
//	env.Handle("setup apply", bootstraptest.Reply("done\n"))
//	err := install(ctx, env.Config)
//	// Look at env.Commands() and env.Machines()[0].Files().
//
// It needs no privilege, program or socket, and never sleeps. It also works in a
// testing/synctest bubble, where a timeout of ten minutes passes at once.
//
// # What is real
//
// The SSH protocol, keys and host keys are real. A machine accepts the public
// keys in its pool's user data. A bastion takes its host key and the client's
// key from its own user data. A machine's internal addresses are reachable only
// through a bastion, on port 22. Files have modes and owners, and writing where
// only root may write needs Sudo.
//
// The cluster assigns UIDs and generations, requires an object's namespace to
// exist, checks the required and immutable fields of the four extension kinds,
// requires Gardener's annotation that confirms a deletion, and refuses a
// request whose context has ended.
//
// # What is not
//
// There is no shell: a script is one command, and user data is searched for keys
// but not run. There is no terminal, and every user and group exists. The
// cluster has no RBAC and no garbage collector, its watches ignore selectors, and
// server-side apply replaces lists whole. The behaviour of each [Provider] comes
// from its source code, and was never compared with a real cloud.
package bootstraptest
