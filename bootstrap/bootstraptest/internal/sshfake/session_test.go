package sshfake

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/internal/sshserver"
)

var _ = Describe("A Machine", func() {
	It("knows each call of each shell library, and no other", func() {
		definition := regexp.MustCompile(`(?m)^([a-z]\w*)\(\) `)
		helpers := []string{ // which only other functions call
			"process", "fail", "anchored",
			"find_targets", "signal_targets", "read_clock", "outlast",
			"logind", "leave_login", "outlives_supervisor", "state", "print_range",
			"try_lock", "evict", "running", "take", "intact", "merge",
		}
		functions := func(file string) (names []string) {
			source, err := os.ReadFile(file)
			Expect(err).NotTo(HaveOccurred())
			for _, match := range definition.FindAllStringSubmatch(string(source), -1) {
				if !slices.Contains(helpers, match[1]) {
					names = append(names, match[1])
				}
			}
			return names
		}
		files, _ := filepath.Glob("../../../../internal/remote/sh/*.sh")
		Expect(files).NotTo(BeEmpty())
		for _, file := range files {
			library := strings.TrimSuffix(filepath.Base(file), ".sh")
			if slices.Contains([]string{"base", "sudo", "env", "processes", "supervisor"}, library) { // these are no libraries
				continue
			}
			want := append(functions("../../../../internal/remote/sh/base.sh"), functions(file)...)
			if library == "commands" || library == "jobs" {
				want = append(want, functions("../../../../internal/remote/sh/env.sh")...)
			}
			Expect(slices.Collect(maps.Keys(callsOf(remote.Library(library))))).To(ConsistOf(want), library)
		}
	})

	encoded := func(library remote.Library, name string, args ...string) string {
		command, _, _ := remote.Script{Library: library, Calls: []remote.Call{{Name: name, Args: args}}}.Encode()
		return command
	}
	DescribeTable("fails and reports what it cannot play",
		func(command, want string) {
			key, reported := sshserver.NewKey(), make(chan error, 1)
			m := NewMachine("user", []ssh.PublicKey{key.PublicKey()}, Hooks{Unsupported: func(err error) { reported <- err }})
			DeferCleanup(m.Wait)
			DeferCleanup(m.PowerOff)
			link, err := m.Dial()
			Expect(err).NotTo(HaveOccurred())
			conn, channels, requests, err := ssh.NewClientConn(link, "", &ssh.ClientConfig{
				User: "user", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(m.HostKey()),
			})
			Expect(err).NotTo(HaveOccurred())
			session, err := ssh.NewClient(conn, channels, requests).NewSession()
			Expect(err).NotTo(HaveOccurred())

			said, err := session.CombinedOutput(command)
			Expect(err).To(BeAssignableToTypeOf(&ssh.ExitError{}))
			Expect(string(said)).To(ContainSubstring(want))
			Expect(reported).To(Receive(MatchError(ContainSubstring(want))))
		},
		Entry("a foreign command", "uptime", `the command "uptime" did not come from sshtarget`),
		Entry("a new call", encoded(remote.Files, "shred", "a"), `the call "shred" of the library "files"`),
		Entry("another library's call", encoded(remote.Jobs, "run", "a"), `the call "run" of the library "jobs"`),
		Entry("a further argument", encoded(remote.Download, "fetch", "a", "b"), "with 2 arguments"),
		Entry("a new utility", encoded(remote.Files, "apply", "touch", "a"), `["touch" "a"]`),
		Entry("a new option", encoded(remote.Files, "apply", "rm", "-f", "-r", "a"), `the option "-r"`),
	)
})
