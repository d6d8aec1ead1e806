package cli

import (
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var record = flag.Bool("record", false, "write the files in testdata/output anew")

var (
	progressLine = regexp.MustCompile(`^\[\d+/\d+\] (.*?)(:| \()`)
	endedCount   = regexp.MustCompile(`(?m)^\[\d+/`)
	took         = regexp.MustCompile(`(done in |undone in |after )[0-9.hm]+s`)
	fingerprint  = regexp.MustCompile(`SHA256:\S+`)
)

// stable removes from the output of up what differs between two runs. Steps that
// run side by side end in any order, so it puts their lines into that of steps.
func stable(output string, steps []planStep) string {
	type block struct {
		position int
		text     string
	}
	var blocks []block
	for line := range strings.Lines(output) {
		match := progressLine.FindStringSubmatch(line)
		position := slices.IndexFunc(steps, func(s planStep) bool { return match != nil && s.Name == match[1] })
		if position < 0 || strings.Contains(line, ": undo") {
			position = 0
			for _, earlier := range blocks {
				position = max(position, earlier.position)
			}
			if strings.HasPrefix(line, " ") { // the rest of a long line
				position = blocks[len(blocks)-1].position
			}
		}
		blocks = append(blocks, block{position, line})
	}
	slices.SortStableFunc(blocks, func(a, b block) int { return a.position - b.position })
	var text strings.Builder
	for _, b := range blocks {
		text.WriteString(b.text)
	}
	output = endedCount.ReplaceAllString(text.String(), "[N/")
	return fingerprint.ReplaceAllString(took.ReplaceAllString(output, "${1}TIME"), "SHA256:KEY")
}

var _ = Describe("The output of up", suite.FakeClock, func() {
	var (
		cloud runningCluster
		boot  func(*bootstraptest.Machine)
	)
	BeforeEach(func(ctx context.Context) {
		boot = func(m *bootstraptest.Machine) {
			m.WriteFile(adminKubeconfig, m.ServeAPI(6443, http.NotFoundHandler()), 0o600)
		}
		cloud = runningCluster{bootstraptest.New(GinkgoT(), bootstraptest.Options{
			Provider: bootstraptest.AWS, Bare: true, Boot: func(m *bootstraptest.Machine) { boot(m) },
		})}
		cloud.Handle("/opt/bin/gardenadm init", bootstraptest.Reply("Your control plane has been initialized\n"))
		// With a stored key, up makes no RSA key, which would take most of a spec's time.
		Expect(client.IgnoreAlreadyExists(cloud.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))).To(Succeed())
		Expect(cloud.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ssh-keypair"}, Data: map[string][]byte{"id_rsa": newKey()},
		})).To(Succeed())
	})

	DescribeTable("is as recorded", func(ctx context.Context, name string, prepare func(context.Context)) {
		var steps []planStep
		Expect(json.Unmarshal([]byte(cloud.run(ctx, "plan", "-d", manifests, "-o", "json").Stdout), &steps)).To(Succeed())
		prepare(ctx)
		result := cloud.run(ctx, "up", "-d", manifests)
		output := stable(result.Stderr+result.Stdout, steps)

		file := "testdata/output/" + name + ".txt"
		if *record {
			writeFile(file, output)
		}
		recorded, err := os.ReadFile(file)
		Expect(err).NotTo(HaveOccurred())
		Expect(strings.Split(output, "\n")).To(Equal(strings.Split(string(recorded), "\n")),
			"If the change is meant: go test ./internal/cli -ginkgo.focus='output of up' -record")

		// A new recording must keep to these.
		for line := range strings.SplitSeq(result.Stderr, "\n") {
			Expect(len(line)).To(BeNumerically("<=", safetext.Width), line)
		}
		Expect(output).NotTo(MatchRegexp(`\b[A-Z]\w+\.[A-Z]|context deadline|skipped`))
		succeeded := result.Code == 0
		Expect(succeeded).To(Equal(name == "healthy"))
		if name == "healthy" {
			Expect(strings.ToLower(output)).NotTo(ContainSubstring("error"))
			for _, step := range steps {
				Expect(strings.Count(output, "] "+step.Name+": done in")).To(Equal(1), step.Name)
			}
		}
	},
		Entry("for a healthy run on a slow cloud", "healthy", func(context.Context) {
			// Extensions report in this form that they are still waiting.
			time.AfterFunc(45*time.Second, cloud.Fail(bootstraptest.Bastions, "Error reconciling Bastion: the instance has no public address yet"))
		}),
		Entry("for an exhausted quota", "quota", func(context.Context) {
			cloud.Fail(bootstraptest.Workers, "VcpuLimitExceeded: You have requested more vCPU capacity than your limit", gardencorev1beta1.ErrorInfraQuotaExceeded)
		}),
		Entry("for machines that refuse the SSH port", "port-refused", func(context.Context) {
			boot = func(m *bootstraptest.Machine) { m.Down() }
		}),
		Entry("for a machine without gardenadm", "check-failed", func(context.Context) {
			cloud.FailCheck("init-program", "/opt/bin/gardenadm does not exist")
		}),
		Entry("for a failed init", "init-failed", func(context.Context) {
			cloud.Handle("/opt/bin/gardenadm init", bootstraptest.Exit(1, "etcd did not become ready\n"))
		}),
		Entry("for a Worker that differs", "worker-differs", func(ctx context.Context) {
			cloud.Handle("my-init", bootstraptest.Reply(""))
			Expect(cloud.run(ctx, "up", "-d", manifests, "--skip-migration", "--", "my-init")).To(succeed())
			worker := &extensionsv1alpha1.Worker{}
			Expect(cloud.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "root"}, worker)).To(Succeed())
			worker.Spec.Pools[0].MachineType, worker.Spec.Pools[0].Maximum = "m5.4xlarge", 5
			Expect(cloud.Client.Update(ctx, worker)).To(Succeed())
		}),
	)
})
