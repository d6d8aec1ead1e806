package diagnose_test

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// terminate leaves a Machine stuck in its deletion.
func (w *world) terminate(ctx context.Context, name string) {
	GinkgoHelper()
	w.Stall(bootstraptest.Machines)
	machine := &machinev1alpha1.Machine{ObjectMeta: w.meta(name)}
	Expect(w.Client.Delete(ctx, machine)).To(Succeed())
}

var _ = Describe("The status", suite.FakeClock, func() {
	var w *world
	BeforeEach(func(ctx context.Context) { w = newWorld(ctx) })

	It("follows a handover from nothing, over a failed init, to the kubeconfig", func(ctx context.Context) {
		Expect(w.status(ctx)).To(And(HaveField("Worker", ""), HaveField("Next", HavePrefix("Nothing is deployed"))))

		Expect(w.up(ctx, bootstraptest.Exit(1, "no"))).To(MatchError(handover.ErrInitFailed))
		Expect(w.status(ctx)).To(And(
			HaveField("Migrated", true), HaveField("Machines", HaveLen(2)), HaveField("Problems", ConsistOf("Init has failed on "+w.Machines()[0].Name)),
			HaveField("Resources", ContainElements(
				diagnose.Resource{Kind: "Worker", Name: w.Config.Worker.Name, Phase: "Migrate Succeeded", Ready: true, Migrated: true},
				diagnose.Resource{Kind: "Deployment", Name: "machine-controller-manager", Phase: "scaled down", Ready: true})),
			HaveField("Next", And(ContainSubstring("up --retry-init"), ContainSubstring("down --all")))))
	})

	It("sends the owner of a running control plane to export, and not to a tear-down", func(ctx context.Context) {
		Expect(w.up(ctx, found)).To(Succeed())
		Expect(w.status(ctx)).To(And(HaveField("Problems", BeEmpty()), HaveField("Next", HaveSuffix("gardenboot export DIR"))))
	})

	It("shows a broken Machine with its error, as text and without a key", func(ctx context.Context) {
		w.Fail(bootstraptest.Machines, "no \x1b]0;title\a\u009b2J capacity\nNext: for "+string(w.key))
		Expect(w.up(ctx, found)).To(MatchError(ContainSubstring("capacity")))
		s := w.status(ctx)
		Expect(s.Machines).To(BeEmpty())
		Expect(s.UnusableMachines).To(HaveEach(And(HaveField("Phase", "CrashLoopBackOff"), HaveField("Pool", "control-plane"), HaveField("LastError", ContainSubstring("capacity")))))
		Expect(s.Problems[0]).To(HavePrefix("Machine " + s.UnusableMachines[0].Name))
		Expect(fmt.Sprintf("%v %#v", s, s)).NotTo(MatchRegexp(`[\x1b\a\x{9b}]|\\x1b|\nNext: for|b3BlbnNzaC1r`))
	})

	It("shows a terminating Machine", func(ctx context.Context) {
		w.create(ctx, w.Config.Worker.DeepCopy())
		name := w.Machines()[0].Name
		w.terminate(ctx, name)
		s := w.status(ctx)
		Expect(s.Problems).To(ContainElement(And(ContainSubstring(name), ContainSubstring("Terminating"))))
		Expect(s.String()).To(MatchRegexp(`\n` + name + ` .* Terminating\n`))
	})

	It("shows an Infrastructure that fails or is not served before there is a Worker", func(ctx context.Context) {
		w.Fail(bootstraptest.Infrastructures, "no VPC left")
		resume := w.Stall(bootstraptest.Infrastructures)
		w.create(ctx, &extensionsv1alpha1.Infrastructure{ObjectMeta: w.meta("root"), Spec: extensionsv1alpha1.InfrastructureSpec{
			DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: "local"}, Region: "local", SecretRef: corev1.SecretReference{Name: "cloudprovider", Namespace: w.namespace},
		}})
		Expect(w.status(ctx).Next).To(MatchRegexp(`^Wait for Infrastructure root .* is an extension of type "local" running`))
		resume()
		Expect(w.status(ctx).Problems).To(ConsistOf(MatchRegexp(`^Infrastructure root .*no VPC left`)))
	})

	It("lists what it may not read, and fails only without the Workers", func(ctx context.Context) {
		Expect(diagnose.ReadStatus(ctx, w.denying("DNSRecord"), w.namespace)).To(HaveField("Unread", ConsistOf(ContainSubstring("right to list the kind DNSRecord"))))
		Expect(diagnose.ReadStatus(ctx, w.denying("Worker"), w.namespace)).Error().To(Satisfy(apierrors.IsForbidden))
	})
})
