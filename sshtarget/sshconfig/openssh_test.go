package sshconfig_test

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// generateConfig returns blocks that OpenSSH accepts. The hosts j1 and j2 are for jumps.
// It leaves out "ProxyJump none", which cancels a later ProxyCommand in OpenSSH 9.2 and not in 10.5.
func generateConfig(random *rand.Rand, include string) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var text string
	for range 5 {
		pattern := pick("web", "db", "w*", "??", "*", "h1", "*.example")
		criterion := func() string {
			return pick("", "", "!") + pick("host "+pattern, "host=*,!"+pattern, "originalhost "+pattern, "user ops", "tagged a", "tagged b,c", `tagged ""`,
				"tagged *", "localnetwork 127.0.0.0/8", "localnetwork 203.0.113.0/24", "sessiontype subsystem", "sessiontype shell", "command ls*", "localuser nobody")
		}
		text += pick("Host "+pattern, "host=db\t"+pattern, "Host * !"+pattern+" # all others", "Match all", "Match final "+criterion(),
			"Match "+criterion(), "Match "+criterion()+" "+criterion()) + "\n"
		for range 3 {
			keyword, value, _ := strings.Cut(pick("Port 1", "Port 2", "User ops", `User "root"`, "HostName h1", "HostName %h.example", "Tag a", "Tag b",
				"ProxyJump j1", "ProxyJump j2", "ProxyCommand echo a#b", "ProxyCommand none", "Protocol 2", `SetEnv A="b c"`,
				"Later on", "UseKeychain yes", "ControlPath ~/%C", "# it's a comment", "Include "+include), " ")
			text += pick("", " ", "\t") + pick(keyword, strings.ToUpper(keyword)) + pick(" ", "=", " = ", "\t") + value + pick("\n", " \n", "\r\n\n")
		}
	}
	return text
}

var _ = It("agrees with ssh -G on generated files", Label("real"), func(ctx SpecContext) {
	GinkgoT().Setenv("SHELL", "/bin/sh")
	saveKey("id_ed25519", "")
	random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
	for range 40 {
		included := strings.ReplaceAll(generateConfig(random, "/absent"), "Match final", "Match")
		config := "IgnoreUnknown later,UseKeychain\nHost j?\n HostName %h\n ProxyJump none\n" + generateConfig(random, save("included", included))
		for _, name := range []string{"web", "db"} {
			theirs := map[string]string{}
			for line := range strings.Lines(openSSH(ctx, "ssh", "-G", "-F", save("config", config), name)) {
				keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				theirs[keyword] = value
			}
			want := fmt.Sprintf("%s@%s via %s", theirs["user"], net.JoinHostPort(theirs["hostname"], theirs["port"]),
				cmp.Or(theirs["proxyjump"], theirs["proxycommand"]))

			target, c, err := load(ctx, config, name)
			Expect(err).NotTo(HaveOccurred(), config)
			got := fmt.Sprintf("%s@%s via ", c.User, target.Addrs[0])
			if len(c.Jumps) > 0 {
				got += c.Jumps[0].Target.Addrs[0][:2]
			} else if c.Via != nil {
				conn, err := c.Via.DialContext(ctx, "tcp", target.Addrs[0])
				Expect(err).NotTo(HaveOccurred())
				echoed, _ := io.ReadAll(conn)
				Expect(conn.Close()).To(Succeed())
				got += "echo " + strings.TrimSpace(string(echoed))
			}
			Expect(got).To(Equal(want), "%s in\n%s\nwhich includes\n%s", name, config, included)
		}
	}
})
