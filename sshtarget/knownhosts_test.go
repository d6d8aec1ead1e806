package sshtarget_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("KnownHosts", func() {
	var key, other ssh.PublicKey
	BeforeEach(func() { key, other = freshSigner().PublicKey(), freshSigner().PublicKey() })
	fill := func(lines string) string {
		return strings.NewReplacer("KEY", keyLine(key), "OTHER", keyLine(other), "HASHED", knownhosts.HashHostname("[cp-0]:2222")).Replace(lines) + "\n"
	}
	strictly := func(content string) sshtarget.HostKeys {
		return sshtarget.KnownHosts{Files: []string{savedAs("known_hosts", content)}, Strict: true}
	}

	lookUps := []TableEntry{
		Entry("a list of names and a comment", "db,cp-0 KEY added by hand", "cp-0", true),
		Entry("a wildcard", "cp-? KEY", "cp-0", true),
		Entry("a negation", "*,!cp-0 KEY", "cp-0", false),
		Entry("other letter case", "CP-0 KEY", "cp-0", true),
		Entry("tabs", "cp-0\tKEY", "cp-0", true),
		Entry("a port", "[cp-0]:2222 KEY", "[cp-0]:2222", true),
		Entry("another port", "[cp-0]:2222 KEY", "cp-0", false),
		Entry("IPv6", "2001:db8::1 KEY", "2001:db8::1", true),
		Entry("a hashed name", "HASHED KEY", "[cp-0]:2222", true),
		Entry("another hashed name", "HASHED KEY", "cp-0", false),
		Entry("a line commented out", "#db,cp-0 KEY", "cp-0", false),
		Entry("broken lines before it", "<<<<<<<\ndb ssh-rsa AAA!\n|1|x\ncp-0 KEY", "cp-0", true),
		Entry("the NUL bytes of a crash before it", "db OTHER\x00\x00\x00\n\x00\x00\ncp-0 KEY", "cp-0", true),
		Entry("an old key before it", "cp-0 OTHER\ncp-0 KEY", "cp-0", true),
	}

	DescribeTable("finds a key however the file was saved",
		func(ctx SpecContext, lines, name string, found bool) {
			for way, saved := range waysToSave(fill(lines)) {
				Expect(strictly(saved).Check(ctx, name, "", key) == nil).To(Equal(found), way)
			}
		}, lookUps)

	DescribeTable("agrees with ssh-keygen -F", Label("real"),
		func(ctx SpecContext, lines, name string, found bool) {
			out, _ := openSSHCommand(ctx, "ssh-keygen", "-F", name, "-f", savedAs("known_hosts", fill(lines))).Output()
			Expect(strings.Contains(string(out), keyLine(key))).To(Equal(found))
		}, lookUps)

	It("agrees with ssh-keygen -F on generated files", Label("real"), func(ctx SpecContext) {
		random := seeded()
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		names := []string{"cp-0", "cp-1", "db.example", "10.0.0.1", "2001:db8::1"}
		for range 40 {
			var file string
			for range 6 {
				hosts := pick(pick(names...), pick(names...)+","+pick(names...), "CP-?", "*.example,!cp-0", "*,!"+pick(names...), "[cp-0]:2222", "10.*,",
					knownhosts.HashHostname(pick(names...)), "|1|broken", "caf\xe9", strings.Repeat("x", 70000))
				file += pick("", "", "", " \t", "#", "@unknown ") + hosts + pick(" ", "\t", "  ") +
					pick("KEY", "KEY", "KEY a comment", "OTHER", "ssh-future AAAA", "1024 35 12345", "", "\x00\x00\x00") + pick("\n", "\r\n", " \n\n")
			}
			path := savedAs("known_hosts", fill(file))
			for _, name := range []string{pick(names...), pick(names...)} {
				out, _ := openSSHCommand(ctx, "ssh-keygen", "-F", name, "-f", path).Output()
				err := sshtarget.KnownHosts{Files: []string{path}, Strict: true}.Check(ctx, name, "", key)
				Expect(err == nil).To(Equal(strings.Contains(string(out), strings.Fields(keyLine(key))[1])), "%s in %.2000q: %v", name, file, err)
			}
		}
	})

	It("trusts what the other files know while one cannot be read, and nothing new", func(ctx SpecContext) {
		loop := filepath.Join(GinkgoT().TempDir(), "loop")
		Expect(os.Symlink(loop, loop)).To(Succeed())
		keys := sshtarget.KnownHosts{Files: []string{savedAs("known_hosts", fill("cp-0 KEY")), loop}}
		Expect(keys.Algorithms(ctx, "cp-0")).To(ConsistOf(key.Type()))
		Expect(keys.Check(ctx, "cp-0", "", key)).To(Succeed())
		Expect(keys.Check(ctx, "cp-1", "", key)).To(saying(loop))
	})

	It("forgets no key in UTF-16 without its mark", func(ctx SpecContext) {
		path := savedAs("known_hosts", strings.Join(strings.Split(fill("cp-0 OTHER"), ""), "\x00")+"\x00")
		Expect(sshtarget.KnownHostsFile(path).Check(ctx, "cp-0", "", key)).To(MatchError(sshtarget.ErrHostKeyMismatch))
	})

	DescribeTable("agrees with ssh about a server on another port", Label("real"),
		func(ctx SpecContext, lines string, trusted bool) {
			host := startHost(ctx, sandbox.HostOptions{})
			addr := orFail(newProxy().Listen(host.Addr()))
			ip, port, _ := net.SplitHostPort(addr)
			key = host.HostKeys[0]
			path := savedAs("known_hosts", fill(strings.NewReplacer("<ip>", ip, "<port>", port).Replace(lines)))
			theirs := openSSHCommand(ctx, "ssh", "-F", "none", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes", "-o", "IdentityAgent=none",
				"-o", "UserKnownHostsFile="+path, "-i", savedAs("id", string(host.PrivateKey)), "-p", port, "-l", host.User, ip, "true").Run()
			ours := tryLogin(ctx, sshtarget.Target{Addrs: []string{addr}}, configFor(host, trusting(sshtarget.KnownHosts{Files: []string{path}, Strict: true})))
			Expect([]bool{theirs == nil, ours == nil}).To(Equal([]bool{trusted, trusted}), "ssh: %v; Dial: %v", theirs, ours)
		},
		Entry("the host's key counts", "<ip> KEY", true),
		Entry("another key of the host does not", "<ip> OTHER", false),
		Entry("nor one that is revoked", "<ip> KEY\n@revoked <ip> KEY", false),
		Entry("the port's own key comes first", "<ip> KEY\n[<ip>]:<port> OTHER", false),
	)

	It("lets a host's authority vouch for another port, and adds a key that only the port has", func(ctx SpecContext) {
		ca := freshSigner()
		other = ca.PublicKey()
		keys := strictly(fill("@cert-authority *.example OTHER"))
		Expect(keys.Algorithms(ctx, "[a.example]:2222")).To(ContainElement(ssh.CertAlgoED25519v01))
		Expect(keys.Check(ctx, "[a.example]:2222", "", certify(ca, key, ssh.HostCert, ssh.CertTimeInfinity, "a.example"))).To(Succeed())

		path := savedAs("known_hosts", fill("cp-0 OTHER"))
		Expect(sshtarget.KnownHostsFile(path).Remember(ctx, "[cp-0]:2222", key)).To(Succeed())
		Expect(os.ReadFile(path)).To(BeEquivalentTo(fill("cp-0 OTHER\n[cp-0]:2222 KEY")))
	})

	It("refuses a revoked key, and a certificate by a revoked authority", func(ctx SpecContext) {
		Expect(strictly(fill("cp-0 KEY\n@revoked * KEY")).Check(ctx, "cp-0", "", key)).To(And(MatchError(sshtarget.ErrHostKeyMismatch), saying("@revoked")))

		ca := freshSigner()
		other = ca.PublicKey()
		cert := certify(ca, key, ssh.HostCert, ssh.CertTimeInfinity, "cp-0")
		Expect(strictly(fill("@cert-authority * OTHER")).Check(ctx, "cp-0", "", cert)).To(Succeed())
		Expect(strictly(fill("@cert-authority * OTHER\n@revoked * OTHER")).Check(ctx, "cp-0", "", cert)).To(saying("@revoked"))
		Expect(strictly(fill("@cert-authority * OTHER")).Check(ctx, "cp-0", "", other)).To(saying("strict"))
	})

	It("adds a key once, in the file's own encoding, and loses none", func(ctx SpecContext) {
		for way, saved := range waysToSave(fill("db OTHER")) {
			path := savedAs("known_hosts", saved)
			keys := sshtarget.KnownHostsFile(path)
			Expect(keys.Remember(ctx, "cp-0", key)).To(Succeed())
			once := orFail(os.ReadFile(path))
			Expect(keys.Remember(ctx, "cp-0", key)).To(Succeed())
			Expect(os.ReadFile(path)).To(Equal(once), way)
			Expect(keys.Check(ctx, "cp-0", "", other)).To(MatchError(sshtarget.ErrHostKeyMismatch), way)
			Expect(keys.Check(ctx, "db", "", key)).To(MatchError(sshtarget.ErrHostKeyMismatch), way)
		}
	})

	It("keeps any name as text, also when many are added at once", func(ctx SpecContext) {
		path := filepath.Join(GinkgoT().TempDir(), "new", "known_hosts")
		names := []string{"*", "a b", "a,cp-0", "x\ncp-0", "@revoked", "#", "ns/name/uid"}
		for i := range 30 {
			names = append(names, fmt.Sprint("m", i))
		}
		var all sync.WaitGroup
		for _, name := range names {
			all.Go(func() {
				defer GinkgoRecover()
				Expect(sshtarget.KnownHostsFile(path).Remember(ctx, name, key)).To(Succeed())
			})
		}
		all.Wait()
		strict := sshtarget.KnownHosts{Files: []string{path}, Strict: true}
		for _, name := range names {
			Expect(strict.Check(ctx, name, "", key)).To(Succeed())
		}
		Expect(strict.Check(ctx, "cp-0", "", key)).To(saying("strict"))
	})

	It("stops Wait on a changed key, with both fingerprints and a command that forgets the old one", Label("real"), func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{Name: "cp-0"})
		path := savedAs("known_hosts", fill("# keys\ncp-0 OTHER"))
		config := configFor(host, trusting(sshtarget.KnownHostsFile(path)))
		result, _ := startWait(ctx, targetOf(host), config)
		Eventually(result, soon).Should(Receive(And(MatchError(sshtarget.ErrHostKeyMismatch), saying(
			ssh.FingerprintSHA256(other), ssh.FingerprintSHA256(host.HostKeys[0]), path+":2", `ssh-keygen -R "cp-0" -f "`+path+`"`))))

		Expect(openSSHCommand(ctx, "ssh-keygen", "-R", "cp-0", "-f", path).Run()).To(Succeed())
		Expect(tryLogin(ctx, targetOf(host), config)).To(Succeed())
	}, patience)

	It("lets a new machine have an old one's address, and remembers it only after the login", Label("real"), func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{Name: "cp-1"})
		old := fill("cp-0," + knownhosts.Normalize(host.Addr()) + " OTHER")
		path := savedAs("known_hosts", old)
		keys := trusting(sshtarget.KnownHostsFile(path))
		Expect(tryLogin(ctx, targetOf(host), configFor(host, keys, offering(freshSigner())))).To(MatchError(sshtarget.ErrAuth))
		Expect(os.ReadFile(path)).To(BeEquivalentTo(old))

		Expect(tryLogin(ctx, targetOf(host), configFor(host, keys))).To(Succeed())
		Expect(os.ReadFile(path)).To(BeEquivalentTo(old + "cp-1 " + keyLine(host.HostKeys[0]) + "\n"))
		By("going by the address only for a target without a name")
		Expect(tryLogin(ctx, sshtarget.Target{Addrs: []string{host.Addr()}}, configFor(host, keys))).To(MatchError(sshtarget.ErrHostKeyMismatch))
	})
})

// FuzzKnownHosts checks that a remembered key is trusted, whatever the file held.
func FuzzKnownHosts(f *testing.F) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"))
	if err != nil {
		f.Fatal(err)
	}
	f.Add([]byte("@revoked\n|1|AA==|x y z\r\n*,!a "+keyLine(key)), "a")
	f.Add([]byte("\xff\xfea\x00"), "[b]:2")
	path := filepath.Join(f.TempDir(), "known_hosts")
	f.Fuzz(func(t *testing.T, content []byte, name string) {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if sshtarget.KnownHostsFile(path).Remember(t.Context(), name, key) != nil {
			return
		}
		if err := (sshtarget.KnownHosts{Files: []string{path}, Strict: true}).Check(t.Context(), name, "", key); err != nil {
			t.Fatal(err)
		}
	})
}
