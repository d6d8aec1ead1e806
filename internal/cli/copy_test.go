package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("cp over what exists", Label("real", "namespaces"), Ordered, ContinueOnFailure, func() {
	var (
		source string
		login  []string
	)
	run := func(command string, args ...string) outcome {
		return finish(start(os.Args[0], append(append([]string{command}, login...), args...)...))
	}
	asRoot := func(script string) string {
		GinkgoHelper()
		result := run("exec", "--sudo", "--", "sh", "-ec", script)
		Expect(result).To(succeed())
		return result.Stdout
	}
	BeforeAll(func(ctx context.Context) {
		network := must(sandbox.NewNetwork())
		DeferCleanup(network.Close)
		machine := must(sandbox.StartHost(ctx, sandbox.HostOptions{Name: "metal-1", Networks: []*sandbox.Network{network}}))
		DeferCleanup(machine.Close)
		dir := GinkgoT().TempDir()
		inventory := writeFile(dir+"/inventory.yaml", fmt.Sprintf("version: 1\nmachines:\n- name: metal-1\n  addresses: [{type: ExternalIP, address: %s}]\n  hostKey: %s",
			machine.Addresses[0].IPv4, ssh.MarshalAuthorizedKey(machine.HostKeys[0])))
		login = []string{"--inventory", inventory, "--ssh-key", writeFile(dir+"/key", string(machine.PrivateKey))}
		source = dir + "/tree"
		for _, name := range []string{"changed", "link", "new", "same", "sub/setgid"} {
			writeFile(source+"/"+name, "content\n")
		}
		writeFile(source+"/large", strings.Repeat("x", 2<<20))
	})
	BeforeEach(func() {
		asRoot(`rm -rf tree; mkdir -p tree/sub; cd tree; echo content >same; for f in changed large sub/setgid; do echo old >$f; done
			chown 11:12 changed same; chown 13:14 large sub sub/setgid; chmod 644 changed same; chmod 640 large; chmod 2755 sub/setgid; chmod 775 sub; ln -s same link`)
	})
	const list = `cd tree; stat -c '%n %a %u:%g' `

	DescribeTable("keeps a file's mode, owner and group, except what a flag sets", func(flags, target, name, want string) {
		Expect(run("cp", append(strings.Fields(flags), "--sudo", source+"/changed", ":"+target)...)).To(succeed())
		Expect(asRoot(list + name + "; cat " + name)).To(Equal(name + " " + want + "\ncontent\n"))
	},
		Entry("by its name", "", "tree/large", "large", "640 13:14"),
		Entry("by its directory", "", "tree", "changed", "644 11:12"),
		Entry("with setgid", "", "tree/sub/setgid", "sub/setgid", "2755 13:14"),
		Entry("behind a link", "", "tree/link", "link", "644 11:12"),
		Entry("with --owner", "--owner 0", "tree/", "changed", "644 0:12"),
		Entry("with --preserve-mode", "--preserve-mode", "tree", "changed", "600 11:12"),
		Entry("but makes a new one private", "", "tree/new", "new", "600 0:0"),
	)

	DescribeTable("does the same in a directory", func(flags, summary, want string) {
		upload := append(strings.Fields(flags), "--sudo", source, ":tree")
		Expect(run("cp", upload...)).To(And(succeed(), HaveField("Stderr", ContainSubstring(summary))))
		Expect(strings.Fields(asRoot(list + "changed same large new sub sub/setgid"))).To(Equal(strings.Fields(want)))
		Expect(run("cp", upload...)).To(HaveField("Stderr", ContainSubstring("0 written, 6 unchanged")))
	},
		Entry("by default", "", "5 written, 1 unchanged",
			"changed 644 11:12  same 644 11:12  large 640 13:14  new 600 0:0  sub 775 13:14  sub/setgid 2755 13:14"),
		Entry("with --delete", "--delete", "5 written, 1 unchanged",
			"changed 644 11:12  same 644 11:12  large 640 13:14  new 600 0:0  sub 775 13:14  sub/setgid 2755 13:14"),
		Entry("with --group and --preserve-mode", "--group 15 --preserve-mode", "6 written",
			"changed 600 11:15  same 600 11:15  large 600 13:15  new 600 0:15  sub 775 13:14  sub/setgid 600 13:15"),
	)

	DescribeTable("keeps the mode 0000, which /etc/shadow has on some systems", func(from string) {
		asRoot("chmod 0 tree/changed")
		Expect(run("cp", "--sudo", source+from, ":tree")).To(succeed())
		Expect(asRoot(list + "changed; cat changed")).To(Equal("changed 0 11:12\ncontent\n"))
	},
		Entry("of a single file", "/changed"),
		Entry("in a directory", ""),
	)

	DescribeTable("gives a download the mode that it has on the machine", func(name string, want os.FileMode) {
		target := writeFile(GinkgoT().TempDir()+"/a", "older")
		Expect(run("cp", "--sudo", ":tree/"+name, target)).To(succeed())
		Expect(os.Stat(target)).To(HaveField("Mode()", want))
	},
		Entry("of a plain file", "large", os.FileMode(0o640)),
		Entry("behind a link", "link", os.FileMode(0o644)),
		Entry("without setgid", "sub/setgid", os.FileMode(0o755)),
	)

	It("does not take another user's file over", func() {
		asRoot("chmod 777 tree")
		Expect(run("cp", source+"/changed", ":tree")).To(failWith(1, "--sudo"))
		Expect(asRoot(list + "changed; cat changed")).To(Equal("changed 644 11:12\nold\n"))
	})
})
