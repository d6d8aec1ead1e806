//go:build upstream

package upstream_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

// event is a line of --log-format json.
type event struct{ Msg, Task string }

// killAt runs cmd, and kills it at the first event that matches. It returns that
// event's task, or "" if cmd has succeeded.
func killAt(cmd *exec.Cmd, matches func(event) bool) string {
	GinkgoHelper()
	events, err := cmd.StderrPipe()
	Expect(err).NotTo(HaveOccurred())
	Expect(cmd.Start()).To(Succeed())
	for lines := bufio.NewScanner(events); lines.Scan(); {
		GinkgoWriter.Println(lines.Text())
		e := event{Msg: lines.Text()}
		_ = json.Unmarshal(lines.Bytes(), &e) // init's own lines are plain text
		if matches(e) {
			time.Sleep(10 * time.Millisecond) // so that the task's first request is under way
			Expect(cmd.Process.Kill()).To(Succeed())
			_ = cmd.Wait() // reports the kill
			return e.Task
		}
	}
	Expect(cmd.Wait()).To(Succeed())
	return ""
}

// killAtEachTask runs a command again and again, each time killing it in the
// first task that it was not yet killed in, until it succeeds. It returns those tasks.
func killAtEachTask(command func() *exec.Cmd, afterKill func(task string)) (killed []string) {
	GinkgoHelper()
	for {
		task := killAt(command(), func(e event) bool { return e.Msg == "TaskStarted" && !slices.Contains(killed, e.Task) })
		if task == "" {
			AddReportEntry("kills", len(killed))
			return killed
		}
		killed = append(killed, task)
		afterKill(task)
	}
}

var _ = Describe("The full tool", func() {
	It("plans a Shoot, and rejects one as Gardener does, without a cluster", Label("real"), func(ctx context.Context) {
		dir := GinkgoT().TempDir()
		GinkgoT().Setenv("KUBECONFIG", filepath.Join(dir, "none"))
		Expect(os.CopyFS(dir, os.DirFS("../../../examples/shoot"))).To(Succeed())
		Expect(gardenboot(ctx, "plan", "-d", dir).CombinedOutput()).To(And(ContainSubstring("Install extension provider-local"), ContainSubstring("Run init")))

		text, err := os.ReadFile(dir + "/shoot.yaml")
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(dir+"/shoot.yaml", bytes.Replace(text, []byte("region: local"), []byte("region: moon"), 1), 0o600)).To(Succeed())
		output, err := gardenboot(ctx, "plan", "-d", dir).CombinedOutput()
		Expect(err).To(MatchError("exit status 1"))
		Expect(string(output)).To(MatchRegexp(`(?s)shoot\.yaml.*spec\.region:\s+Unsupported value:\s+"moon"`))
	})

	It("finishes with one machine and one init when it is killed at each task, with its own registry", inLab, patience, func(ctx context.Context) {
		l := startLab(ctx)
		override := fmt.Sprintf(`{"images": [{"name": "gardenadm", "ref": "registry.invalid/gardenadm:mine"}], "caBundle": {"inline": %q}}`, l.Config.CAData)
		Expect(os.WriteFile(l.Dir+"/images.yaml", []byte(override), 0o600)).To(Succeed())
		GinkgoT().Setenv("IMAGEVECTOR_OVERWRITE", l.Dir+"/images.yaml")

		up := func() *exec.Cmd {
			return gardenboot(ctx, "up", "-d", l.ConfigDir, "--kubeconfig", l.Kubeconfig, "--bastion-ingress-cidr", l.Ingress,
				"--kubeconfig-output", l.Dir+"/admin.conf", "--log-format", "json")
		}
		killed := killAtEachTask(up, func(task string) {
			switch task {
			case "Download gardenadm":
				_, host := onlyMachine(ctx, l)
				Expect(host.WriteFile(landscape.HoldInit, nil, 0o600)).To(Succeed())
			case "Run init":
				By("killing it twice more, while init runs")
				for range 2 {
					killAt(up(), func(e event) bool { return strings.Contains(e.Msg, "run 1 of init") })
				}
				Expect(l.Dir + "/admin.conf").NotTo(BeAnExistingFile())
				_, host := onlyMachine(ctx, l)
				Expect(host.Run(ctx, `rm "$1"`, landscape.HoldInit)).To(BeEmpty())
			}
		})
		Expect(killed).To(ContainElements("Deploy CRDs", "Install extension provider-local", "Migrate extension resources", "Run init", "Remove Bastion"))

		_, host := onlyMachine(ctx, l)
		Expect(landscape.InitRunsOn(host)).To(Equal(1))
		Expect(host.ReadFile("/etc/kubernetes/admin.conf")).To(WithTransform(func(onMachine []byte) bool {
			local, err := os.ReadFile(l.Dir + "/admin.conf")
			return err == nil && bytes.Equal(local, onMachine)
		}, BeTrue()))
		Expect(bastion.List(ctx, l.Client, "")).To(BeEmpty())
		Expect(get(ctx, l.Client, &appsv1.Deployment{ObjectMeta: named("machine-controller-manager")}).Spec.Replicas).To(HaveValue(BeZero()))

		By("having prepared the machine for that registry")
		Expect(host.ReadFile("/var/log/ctr-pulls")).To(HaveSuffix("registry.invalid/gardenadm:mine\n"))
		Expect(host.ReadFile("/var/lib/gardenadm/imagevector-overwrite.yaml")).To(BeEquivalentTo(override))
		Expect(host.Run(ctx, `tr '\0' '\n' </proc/"$(pidof etcd)"/environ`)).To(ContainSubstring("IMAGEVECTOR_OVERWRITE=/var/lib/gardenadm/imagevector-overwrite.yaml\n"))
		Expect(host.ReadFile("/etc/ssl/certs/ca-certificates.crt")).To(ContainSubstring(string(bytes.TrimSpace(l.Config.CAData))))
		Expect(host.ReadFile("/var/log/containerd.log")).To(ContainSubstring("restart containerd"))
	})
})
