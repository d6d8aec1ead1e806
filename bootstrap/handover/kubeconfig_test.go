package handover_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The kubeconfig", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		Expect(os.WriteFile(w.config.KubeconfigFile, []byte("old"), 0o644)).To(Succeed())
	})

	It("goes into gardenadm's Secret, and replaces the file with a private one", func() {
		w.finish()
		Expect(stored[corev1.Secret](w, "kubeconfig").Data).To(Equal(map[string][]byte{"kubeconfig": []byte(kubeconfig)}))
		Expect(handover.Kubeconfig(w.ctx, w.Client, namespace)).To(BeEquivalentTo(kubeconfig))
		Expect(os.ReadFile(w.config.KubeconfigFile)).To(BeEquivalentTo(kubeconfig))
		Expect(os.Stat(w.config.KubeconfigFile)).To(HaveField("Mode()", fs.FileMode(0o600)))
		Expect(os.ReadDir(filepath.Dir(w.config.KubeconfigFile))).To(HaveLen(1))
	})

	DescribeTable("is stored nowhere, and not quoted, if",
		func(code int, content *string, want string) {
			w.onInit(func(_ context.Context, p *bootstraptest.Process) int {
				if content != nil {
					p.Machine.WriteFile("/etc/kubernetes/admin.conf", []byte(*content), 0o600)
				}
				return code
			})
			_, err := w.run()
			Expect(err).To(MatchError(ContainSubstring(want)))
			Expect(err.Error() + string(w.said.Contents())).NotTo(ContainSubstring("hunter2"))
			Expect(os.ReadFile(w.config.KubeconfigFile)).To(BeEquivalentTo("old"))
			Expect(handover.Kubeconfig(w.ctx, w.Client, namespace)).Error().To(MatchError(handover.ErrNotFound))
		},
		Entry("init fails after writing it", 1, new(kubeconfig), "init has failed"),
		Entry("init is not installed", 127, nil, "is /opt/bin/gardenadm installed?"),
		Entry("it is missing", 0, nil, "/etc/kubernetes/admin.conf"),
		Entry("it is empty", 0, new(""), "refusing its kubeconfig"),
		Entry("it is cut short", 0, new(strings.TrimSuffix(kubeconfig, "}")), "refusing its kubeconfig"),
		Entry("it would run a program", 0, new(strings.Replace(kubeconfig, `"token": "hunter2-token"`, `"exec": {"command": "hunter2"}`, 1)), "it sets exec"),
	)
})
