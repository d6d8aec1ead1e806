//go:build upstream

package upstream_test

import (
	"context"
	"os/exec"
	"testing"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/interop/lab"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

func TestMain(m *testing.M) {
	sandbox.EnterTest()
	suite.MainWithGardener(m)
}

func TestUpstream(t *testing.T) {
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	suite.Run(t, "upstream")
}

const (
	namespace = "shoot--garden--demo"
	patience  = SpecTimeout(15 * time.Minute)
)

var inLab = Label("real", "namespaces")

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func startLab(ctx context.Context) *lab.Lab {
	GinkgoHelper()
	l, err := lab.Start(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(l.Close)
	return l
}

// onlyMachine fails unless there is one Machine with one Pod, and returns its name and host.
func onlyMachine(ctx context.Context, l *lab.Lab) (string, *sandbox.Host) {
	GinkgoHelper()
	var machines machinev1alpha1.MachineList
	Expect(l.Client.List(ctx, &machines)).To(Succeed())
	Expect(machines.Items).To(HaveLen(1))
	var pods corev1.PodList
	Expect(l.Client.List(ctx, &pods, client.MatchingLabels{"app": "machine"})).To(Succeed())
	Expect(pods.Items).To(HaveLen(1))
	return machines.Items[0].Name, l.Host(client.ObjectKeyFromObject(&pods.Items[0]))
}

// gardenboot returns a command of the full tool.
func gardenboot(ctx context.Context, args ...string) *exec.Cmd {
	GinkgoHelper()
	program, err := tools.Find(tools.Upstream, "gardenboot")
	Expect(err).NotTo(HaveOccurred())
	return exec.CommandContext(ctx, program, args...)
}
