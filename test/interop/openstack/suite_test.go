//go:build upstream

package openstack_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/interop/lab"
	"github.com/gardenboot/gardenboot/test/interop/mockstack"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

func TestMain(m *testing.M) {
	sandbox.EnterTest()
	suite.MainWithGardener(m)
}

func TestOpenStack(t *testing.T) {
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	suite.Run(t, "openstack")
}

const (
	namespace = "shoot--garden--demo"
	patience  = NodeTimeout(10 * time.Minute)
)

var inLab = Label("real", "namespaces")

// shared is the lab of all specs. Each container leaves its cloud without a Shoot.
var shared *lab.Lab

func sharedLab(ctx context.Context) *lab.Lab {
	GinkgoHelper()
	if shared == nil {
		var err error
		shared, err = lab.StartWithOpenStack(ctx)
		Expect(err).NotTo(HaveOccurred())
	}
	return shared
}

// The cause of a failure is often only in the log of the extension or of a machine controller.
var _ = JustAfterEach(func(ctx context.Context) {
	if shared == nil || !CurrentSpecReport().Failed() {
		return
	}
	GinkgoWriter.Println("The cloud has:", shared.OpenStack.Resources())
	var pods corev1.PodList
	Expect(shared.Client.List(ctx, &pods)).To(Succeed())
	for _, pod := range pods.Items {
		if host := shared.Host(client.ObjectKeyFromObject(&pod)); host != nil {
			logs, _ := host.Run(ctx, "tail -v -n 25 /var/log/*.log") // the Pod may have just ended
			GinkgoWriter.Printf("Pod %s/%s:\n%s\n", pod.Namespace, pod.Name, logs)
		}
	}
}, NodeTimeout(time.Minute))

var _ = AfterSuite(func() {
	if shared != nil {
		Expect(shared.Close()).To(Succeed())
	}
})

// directory is a Shoot's directory, as "gardenboot init" has written it.
type directory struct {
	lab  *lab.Lab
	path string
}

// newDirectory runs init with the lab's flags, which the given ones override.
func newDirectory(ctx context.Context, flags ...string) directory {
	GinkgoHelper()
	d := directory{sharedLab(ctx), filepath.Join(GinkgoT().TempDir(), "shoot")}
	succeeds(ctx, d.start(ctx, slices.Concat([]string{"init", d.path}, d.lab.OpenStack.InitFlags, flags)...))
	return d
}

// start runs the full tool beside the directory. Both its streams go to the session's Out.
func (d directory) start(ctx context.Context, args ...string) *gexec.Session {
	GinkgoHelper()
	program, err := tools.Find(tools.Upstream, "gardenboot")
	Expect(err).NotTo(HaveOccurred())
	cmd := exec.CommandContext(ctx, "sh", slices.Concat([]string{"-c", `exec "$@" 2>&1`, "sh", program}, args)...)
	cmd.Dir = filepath.Dir(d.path)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+d.lab.Kubeconfig)
	session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	return session
}

// run starts a command that may open a Bastion. The lab has no service that tells
// a client its public address, so that is the one flag that it needs.
func (d directory) run(ctx context.Context, args ...string) *gexec.Session {
	GinkgoHelper()
	return d.start(ctx, slices.Insert(args, 1, "-d", d.path, "--bastion-ingress-cidr", d.lab.Ingress)...)
}

func (d directory) tearDown(ctx context.Context, flags ...string) string {
	GinkgoHelper()
	return succeeds(ctx, d.run(ctx, append([]string{"down", "--all", "--confirm", namespace}, flags...)...))
}

// servers returns the cloud's servers whose name has that part.
func (d directory) servers(part string) []mockstack.Resource {
	return slices.DeleteFunc(d.lab.OpenStack.Resources(mockstack.Server), func(s mockstack.Resource) bool { return !strings.Contains(s.Name, part) })
}

func succeeds(ctx context.Context, session *gexec.Session) string {
	GinkgoHelper()
	Eventually(ctx, session).Should(gexec.Exit())
	Expect(session.ExitCode()).To(BeZero())
	return unfolded(session)
}

func fails(ctx context.Context, session *gexec.Session) string {
	GinkgoHelper()
	Eventually(ctx, session).Should(gexec.Exit())
	Expect(session.ExitCode()).To(BeNumerically(">", 0))
	return unfolded(session)
}

// unfolded returns the output on one line, since the tool breaks long errors anywhere.
func unfolded(session *gexec.Session) string {
	return strings.Join(strings.Fields(string(session.Out.Contents())), " ")
}
