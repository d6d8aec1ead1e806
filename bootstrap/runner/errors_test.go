package runner_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/bootstrap/runner"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/sshserver"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("IsFinal", func() {
	It("has a verdict on each exported error of a run", func() {
		final := map[string]error{
			"bootstrap.ErrNeedsCheck":    bootstrap.ErrNeedsCheck,
			"bastion.ErrNotOurs":         bastion.ErrNotOurs,
			"bootstrap.ErrInvalidConfig": bootstrap.ErrInvalidConfig, "bootstrap.ErrWorkerDiffers": bootstrap.ErrWorkerDiffers,
			"bootstrap.ErrManagedCluster": bootstrap.ErrManagedCluster, "bootstrap.ErrNeedsBastion": bootstrap.ErrNeedsBastion,
			"bootstrap.ErrUnknownMachine": bootstrap.ErrUnknownMachine, "bootstrap.ErrHostNotVerified": bootstrap.ErrHostNotVerified,
			"bootstrap.ErrClusterOwnsMachines": bootstrap.ErrClusterOwnsMachines, "handover.ErrClusterOwnsMachines": handover.ErrClusterOwnsMachines,
			"handover.ErrInvalidConfig": handover.ErrInvalidConfig, "handover.ErrInfrastructureDiffers": handover.ErrInfrastructureDiffers,
			"handover.ErrCheckFailed": handover.ErrCheckFailed, "handover.ErrInitFailed": handover.ErrInitFailed,
			"handover.ErrShootOnly": handover.ErrShootOnly, "handover.ErrShootMayBeRunning": handover.ErrShootMayBeRunning,
			"handover.ErrInitBreaksNetwork": handover.ErrInitBreaksNetwork,
			"sshtarget.ErrAuth":             sshtarget.ErrAuth, "sshtarget.ErrHostKeyMismatch": sshtarget.ErrHostKeyMismatch,
			"sshtarget.ErrRemotePermission": sshtarget.ErrRemotePermission, "sshtarget.ErrTooLarge": sshtarget.ErrTooLarge,
		}
		passing := map[string]error{
			"bootstrap.ErrSkipped": bootstrap.ErrSkipped,
			"bastion.ErrHeld":      bastion.ErrHeld, "bastion.ErrGone": bastion.ErrGone,
			"bootstrap.ErrNotReady": bootstrap.ErrNotReady, "bootstrap.ErrMachineGone": bootstrap.ErrMachineGone,
			"handover.ErrNotFound": handover.ErrNotFound, "health.ErrUnhealthy": health.ErrUnhealthy,
			"sshtarget.ErrConnectionLost": sshtarget.ErrConnectionLost, "sshtarget.ErrJobLost": sshtarget.ErrJobLost, "sshtarget.ErrOutputLost": sshtarget.ErrOutputLost,
		}
		var names []string
		for _, dir := range []string{"bastion", "bootstrap", "bootstrap/handover", "bootstrap/health", "sshtarget"} {
			files, err := filepath.Glob("../../" + dir + "/*.go")
			Expect(err).NotTo(HaveOccurred())
			for _, file := range files {
				text, err := os.ReadFile(file)
				Expect(err).NotTo(HaveOccurred())
				for _, match := range regexp.MustCompile(`(?m)^(?:var |\t)(Err[A-Z]\w*) +=`).FindAllSubmatch(text, -1) {
					names = append(names, filepath.Base(dir)+"."+string(match[1]))
				}
			}
		}
		for _, name := range names {
			Expect(final[name] != nil || passing[name] != nil).To(BeTrue(), "decide whether %s is final, and add it here", name)
			Expect(runner.IsFinal(fmt.Errorf("task: %w", errors.Join(final[name], passing[name])))).To(Equal(final[name] != nil), name)
		}
		Expect(names).To(HaveLen(len(final) + len(passing)))
	})

	DescribeTable("weighs several causes", func(final bool, causes ...error) {
		Expect(runner.IsFinal(errors.Join(causes...))).To(Equal(final))
	},
		Entry("none", false),
		Entry("a failed init, and a clean-up that timed out", true, handover.ErrInitFailed, context.DeadlineExceeded),
		Entry("a login that was cancelled while the machine booted", false, sshtarget.ErrAuth, context.Canceled),
		Entry("a guard whose machine did not answer", false, bootstrap.ErrClusterOwnsMachines, context.DeadlineExceeded),
		Entry("a check whose link dropped", false, handover.ErrCheckFailed, sshtarget.ErrConnectionLost),
		Entry("a name server that is down", false, handover.ErrShootMayBeRunning, &net.DNSError{IsTemporary: true}),
		Entry("a dial through a deleted Bastion", false, flow.Permanent(bastion.ErrGone)),
		Entry("controller-runtime's mark", true, reconcile.TerminalError(errors.New("never"))),
	)

	Describe("on the error of a handover", suite.FakeClock, func() {
		var (
			ctx = context.Background()
			env *bootstraptest.Env
			c   handover.Config
		)
		BeforeEach(func() {
			env = bootstraptest.New(GinkgoT(), bootstraptest.Options{})
			env.Handle("own-init", bootstraptest.FoundCluster)
			c = handover.Config{Bootstrap: env.Config, Init: handover.Init{Command: []string{"own-init"}}}
		})
		create := func(objects ...client.Object) {
			GinkgoHelper()
			for _, obj := range objects {
				Expect(env.Client.Create(ctx, obj)).To(Succeed())
			}
		}
		record := func(format string, data map[string]string) {
			create(&corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
				Namespace: c.Bootstrap.Worker.Namespace, Name: "gardenboot-handover", Annotations: map[string]string{"gardenboot/format": format},
			}})
		}
		finish := func() {
			GinkgoHelper()
			result, err := handover.Run(ctx, c)
			Expect(err).NotTo(HaveOccurred())
			Expect(result.Connector.Close(ctx)).To(Succeed())
		}
		failReads := func(err error) {
			c.Bootstrap.Client = interceptor.NewClient(env.Client, interceptor.Funcs{
				Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
					return err
				},
			})
		}

		DescribeTable("says", func(final bool, cause string, arrange func()) {
			arrange()
			_, err := handover.Run(ctx, c)
			Expect(err).To(MatchError(ContainSubstring(cause)))
			Expect(runner.IsFinal(err)).To(Equal(final), "%v", err)
		},
			Entry("yes to an exhausted quota", true, "no cores", func() { env.Fail(bootstraptest.Machines, "no cores", gardencorev1beta1.ErrorInfraQuotaExceeded) }),
			Entry("yes to wrong credentials, under a short timeout", true, "who?", func() {
				c.Bootstrap.Timeouts.Worker = time.Second
				env.Fail(bootstraptest.Workers, "who?", gardencorev1beta1.ErrorInfraUnauthenticated)
			}),
			Entry("yes to a Worker that the cluster finds invalid", true, "spec.region", func() { c.Bootstrap.Worker.Spec.Region = "" }),
			Entry("yes to a wrong key", true, "login refused", func() {
				c.Bootstrap.SSH.Signers, c.Bootstrap.Timeouts.Login = []ssh.Signer{sshserver.NewKey()}, 5*time.Second
			}),
			Entry("yes to a cached client", true, "reads from a cache", func() {
				c.Bootstrap.Client, _ = client.New(&rest.Config{Host: "https://127.0.0.1:1"}, client.Options{Scheme: env.Client.Scheme(), Cache: &client.CacheOptions{Reader: env.Client}})
			}),
			Entry("yes to a managed cluster", true, "gardenlet", func() {
				create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "garden"}}, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardenlet"}})
			}),
			Entry("yes to a second Worker", true, "two Workers", func() {
				other := c.Bootstrap.Worker.DeepCopy()
				other.Name = "other"
				create(other)
			}),
			Entry("yes to a program that is not there", true, "testdata/none", func() { c.Init.Binary, c.Init.Command = "testdata/none", []string{"/opt/init"} }),
			Entry("yes to a newer format", true, "reads only", func() { record("2", nil) }),
			Entry("yes to a damaged record", true, "is damaged", func() { record("1", nil) }),
			Entry("yes to a chosen machine without its Worker", true, "with its Worker", func() { record("1", map[string]string{"machine": "gone", "init": "failed"}) }),
			Entry("yes to a chosen machine that is gone", true, "second cluster", func() {
				create(c.Bootstrap.Worker.DeepCopy())
				record("1", map[string]string{"machine": "gone", "init": "failed"})
			}),
			Entry("yes to a tear-down that has begun", true, "has begun", func() {
				create(c.Bootstrap.Worker.DeepCopy())
				record("1", map[string]string{"machine": "any", "init": "failed", "tearDown": "true"})
			}),
			Entry("yes to machines whose key is lost", true, "no SSH key", func() {
				create(c.Bootstrap.Worker.DeepCopy())
				c.Bootstrap.SSH.Signers = nil
			}),
			Entry("yes to an update of a migrated Worker", true, "cannot be updated", func() {
				finish()
				c.Bootstrap.Update, c.Bootstrap.Worker.Spec.Pools[0].MachineType = true, "large"
			}),
			Entry("yes to a kubeconfig that is none", true, "not a kubeconfig", func() {
				env.Handle("own-init", func(_ context.Context, p *bootstraptest.Process) int {
					p.Machine.WriteFile("/etc/kubernetes/admin.conf", []byte("-"), 0o600)
					return 0
				})
			}),
			Entry("yes to an init that leaves no kubeconfig", true, "admin.conf", func() { env.Handle("own-init", bootstraptest.Reply("")) }),

			Entry("no to a slow cloud", false, "no status yet", func() { env.Stall(bootstraptest.Workers) }),
			Entry("no to a rate limit", false, "slow down", func() { env.Fail(bootstraptest.Workers, "slow down", gardencorev1beta1.ErrorInfraRateLimitsExceeded) }),
			Entry("no to an outage", false, "restarting", func() { failReads(apierrors.NewServiceUnavailable("restarting")) }),
			Entry("no to a missing right", false, "no role", func() { failReads(apierrors.NewForbidden(corev1.Resource("any"), "any", errors.New("no role"))) }),
			Entry("no to a missing Secret", false, "later", func() { c.Bootstrap.Worker.Spec.SecretRef.Name = "later" }),
			Entry("no to a cluster that is not up yet", false, "API server", func() { env.FailCluster(bootstraptest.APIServerDown) }),
		)
	})
})
