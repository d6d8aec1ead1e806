package cli

import (
	"context"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// runOffline runs a command that needs no cluster.
func runOffline(ctx context.Context, stdin, line string) outcome {
	var stdout, stderr strings.Builder
	code := (&tool{stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr}).execute(ctx, strings.Fields(line))
	return outcome{code, stdout.String(), stderr.String()}
}

var _ = Describe("The command init", func() {
	BeforeEach(func() {
		GinkgoT().Chdir(GinkgoT().TempDir())
		for _, variable := range os.Environ() {
			if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OS_") {
				GinkgoT().Setenv(name, "")
			}
		}
	})

	It("names the blanks and the next command, and does not write twice", func(ctx context.Context) {
		Expect(runOffline(ctx, "", "init --provider openstack --set zone=nova a")).To(succeedWith(And(
			MatchRegexp(`FILL-IN-region +openstack region list`), Not(ContainSubstring("FILL-IN-zone")), HaveSuffix("gardenboot plan -d a\n"))))
		Expect(runOffline(ctx, "", "init --provider aws a")).To(failWith(1, "nothing was written"))
	})

	It("takes values from files and, only if asked, from variables, over which a flag wins", func(ctx context.Context) {
		GinkgoT().Setenv("OS_USERNAME", "alice")
		GinkgoT().Setenv("OS_PASSWORD", "old")
		GinkgoT().Setenv("OS_CACERT", writeFile("ca.pem", "\ufeffone\r\ntwo\r\n"))
		Expect(runOffline(ctx, "s3cret\n", "init --provider openstack --from-env --set-file password=- a")).To(succeedWith(Not(ContainSubstring("s3cret"))))
		Expect(os.ReadFile("a/credentials.yaml")).To(And(
			ContainSubstring(`username: "alice"`), ContainSubstring(`password: "s3cret"`), ContainSubstring(`caCert: "one\ntwo"`)))
		Expect(runOffline(ctx, "", "init --provider openstack b -o json")).To(succeedWith(ContainSubstring(`"name": "username"`)))
	})

	It("leaves out the variable of another login than the flags give", func(ctx context.Context) {
		GinkgoT().Setenv("OS_PASSWORD", "old")
		Expect(runOffline(ctx, "s3cret", "init --provider openstack --from-env --set-file application-credential-secret=- a")).To(succeed())
		Expect(os.ReadFile("a/credentials.yaml")).To(And(ContainSubstring(`applicationCredentialSecret: "s3cret"`), Not(ContainSubstring(`"old"`))))
	})

	It("leaves a blank for the key of an AWS session, which is useless without its token", func(ctx context.Context) {
		for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
			GinkgoT().Setenv(name, "s3cret")
		}
		Expect(runOffline(ctx, "", "init --provider aws --from-env a")).To(succeedWith(MatchRegexp(`FILL-IN-access-key-id .*not of a session`)))
		Expect(os.ReadFile("a/credentials.yaml")).NotTo(ContainSubstring("s3cret"))
	})

	DescribeTable("does not guess whether white space in a file belongs to a password", func(ctx context.Context, text string) {
		Expect(runOffline(ctx, text, "init --provider openstack --set-file password=- a")).To(failWith(1, "several lines, or a space"))
	}, Entry("at its end", "s3cret \n"), Entry("in a second line", "s3cret\n  \n"))

	It("lists a provider's values in its help", func(ctx context.Context) {
		Expect(runOffline(ctx, "", "init --provider aws --help")).To(succeedWith(MatchRegexp(`(?s)--set-file.*access-key-id .*\$AWS_ACCESS_KEY_ID`)))
	})

	DescribeTable("refuses, without quoting a value or writing a file", func(ctx context.Context, line, want string) {
		Expect(runOffline(ctx, "", line)).To(And(failWith(1, want), Not(failWith(1, "s3cret"))))
		Expect(os.ReadDir(".")).To(BeEmpty())
	},
		Entry(nil, "init a", "one of openstack, aws"),
		Entry(nil, "init --provider amazon a", "want one of openstack, aws"),
		Entry(nil, "init --provider openstack --set s3cret a", `has no "="`),
		Entry(nil, "init --provider openstack --set-file password=s3cret a", "--set-file password: the file cannot be read"),
	)
})
