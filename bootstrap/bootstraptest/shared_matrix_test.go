package bootstraptest_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// kinds are the machines that the shared specs run on, as docs/commands-and-files.md
// lists them, beside the landscape's. Each set of programs and each sh meets both servers, and both ways to
// be root: sudo, and root's own login on a machine without sudo.
var kinds = []sandbox.HostOptions{
	{Userland: sandbox.GNU, Sh: "bash"},
	{Userland: sandbox.GNU, Sh: "dash", Dropbear: true, NoSudo: true},
	{Userland: sandbox.Uutils, Sh: "dash"},
	{Userland: sandbox.Uutils, Sh: "bash", Dropbear: true, NoSudo: true},
	{Userland: sandbox.BusyBox, Sh: "ash", NoSudo: true},
	{Userland: sandbox.BusyBox, Sh: "ash", Dropbear: true},
}

var _ = Describe("A machine with", Label("real", "namespaces", "root"), func() {
	for _, kind := range kinds {
		Describe(describeKind(kind), Ordered, ContinueOnFailure, func() {
			var host *sandbox.Host
			m := new(machine)
			BeforeAll(func(ctx SpecContext) { host, *m = startKind(ctx, kind) })

			It("runs the programs that it is said to", func(ctx SpecContext) {
				for _, conn := range m.both() {
					expectPrograms(ctx, conn, kind)
				}
				Expect(greeting(host)).To(HavePrefix(map[bool]string{false: "SSH-2.0-OpenSSH", true: "SSH-2.0-dropbear"}[kind.Dropbear]))
			})
			commandSpecs(m)
			fileSpecs(m)
			processSpecs(m)
		})
	}
})

func describeKind(kind sandbox.HostOptions) string {
	server, root := "OpenSSH", "sudo"
	if kind.Dropbear {
		server = "Dropbear"
	}
	if kind.NoSudo {
		root = "no sudo"
	}
	return fmt.Sprintf("%s, %s, %s and %s", cmp.Or(kind.Userland, "GNU"), kind.Sh, server, root)
}

func startKind(ctx context.Context, kind sandbox.HostOptions) (*sandbox.Host, machine) {
	GinkgoHelper()
	kind.Shell, kind.RootLogin = "sh", kind.NoSudo
	host, err := sandbox.StartHost(ctx, kind)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(host.Close)
	login := func(user string) *sshtarget.Conn {
		conn, err := sshtarget.Dial(ctx, sshtarget.Target{Name: host.Name, Addrs: []string{host.Addr()}},
			sshtarget.Config{User: user, Signers: []ssh.Signer{host.Signer}, HostKeys: sshtarget.Pinned(host.HostKeys...)})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)
		return conn
	}
	user := login(host.User)
	m := machine{user: user, root: user.Sudo(), lacksFlock: kind.Userland == sandbox.BusyBox}
	if kind.NoSudo {
		m.root = login("root").Sudo()
	}
	return host, m
}

// expectPrograms asks the running programs who they are. A shell could have its own
// dd built in, which a look at the files would not show.
func expectPrograms(ctx context.Context, conn *sshtarget.Conn, kind sandbox.HostOptions) {
	GinkgoHelper()
	shell := map[string]string{"dash": "/dash\n", "bash": "/bash\n", "ash": "/busybox\n"}[kind.Sh]
	Expect(conn.Shell(`readlink /proc/$$/exe; true`).Output(ctx)).To(HaveSuffix(shell))

	maker := map[sandbox.Userland]string{sandbox.GNU: `Free Software Foundation`, sandbox.Uutils: `^\S+ (\(uutils coreutils\) )?0\.\d+\.\d+\n$`, sandbox.BusyBox: `BusyBox v`}[kind.Userland]
	for _, program := range []string{"dd", "head", "mv", "stat", "sha256sum"} {
		Expect(conn.Shell(program+" --version 2>&1; true").Output(ctx)).To(MatchRegexp(maker), program)
	}
	Expect(conn.Shell("command -v sudo").Run(ctx) != nil).To(Equal(kind.NoSudo), "whether sudo is missing")
}

func greeting(host *sandbox.Host) (string, error) {
	conn, err := net.Dial("tcp", host.Addr())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return bufio.NewReader(conn).ReadString('\n')
}
