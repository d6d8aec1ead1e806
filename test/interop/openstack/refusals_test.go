//go:build upstream

package openstack_test

import (
	"context"
	"strings"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/interop/mockstack"
)

// reported returns the errors that the extension has written to the Shoot's resources.
func reported(ctx context.Context, c client.Client) (descriptions []string) {
	for _, list := range []client.ObjectList{&extensionsv1alpha1.InfrastructureList{}, &extensionsv1alpha1.WorkerList{}, &extensionsv1alpha1.BastionList{}} {
		_ = c.List(ctx, list, client.InNamespace(namespace)) // fails until up has deployed the CRDs
		_ = meta.EachListItem(list, func(item runtime.Object) error {
			if failure := item.(extensionsv1alpha1.Object).GetExtensionStatus().GetLastError(); failure != nil {
				descriptions = append(descriptions, failure.Description)
			}
			return nil
		})
	}
	return descriptions
}

// upIsRefused runs up, which must end within a minute of the extension's report. It
// returns the error that up ends with.
func upIsRefused(ctx context.Context, d directory, reason string) string {
	GinkgoHelper()
	up := d.run(ctx, "up")
	Eventually(ctx, func() []string {
		if up.ExitCode() != -1 {
			StopTrying("up has ended before the extension reported the reason").Now()
		}
		return reported(ctx, d.lab.Client)
	}).Should(ContainElement(ContainSubstring(reason)))
	since := time.Now()
	Eventually(ctx, up).WithTimeout(time.Minute).Should(gexec.Exit())
	AddReportEntry("from the report to the end of up", time.Since(since).Round(time.Second))
	output := fails(ctx, up)
	Expect(output).To(ContainSubstring("gardenboot up: "))
	return output[strings.LastIndex(output, "gardenboot up: "):]
}

var _ = Describe("up ends soon, with the cloud's own reason, and can be torn down", inLab, func() {
	BeforeEach(func(ctx context.Context) {
		cloud := sharedLab(ctx).OpenStack
		before := cloud.Resources() // what an earlier Shoot's init has left
		DeferCleanup(func() { Expect(cloud.Resources()).To(Equal(before)) })
	}, patience)

	It("with a wrong password", patience, func(ctx context.Context) {
		const password, reason = "not-the-password", "The request you have made requires authentication"
		Expect(upIsRefused(ctx, newDirectory(ctx, "--set=password="+password), reason)).To(And(ContainSubstring(reason), Not(ContainSubstring(password))))

		By("giving down the right one, since the extension logs in even to delete nothing")
		newDirectory(ctx).tearDown(ctx)
	})

	It("with no floating IP left for the Bastion", patience, func(ctx context.Context) {
		const reason = "Quota exceeded for resources: ['floatingip']"
		d := newDirectory(ctx)
		d.lab.OpenStack.SetQuota(mockstack.FloatingIP, 0)
		DeferCleanup(d.lab.OpenStack.SetQuota, mockstack.FloatingIP, mockstack.Unlimited)
		Expect(upIsRefused(ctx, d, reason)).To(ContainSubstring(reason))
		d.tearDown(ctx)
	})

	It("with an unknown image", patience, func(ctx context.Context) {
		const image = "00000000-1111-4222-8333-444444444444"
		const reason = "Image " + image + " could not be found"
		d := newDirectory(ctx, "--set=image-id="+image)
		Expect(upIsRefused(ctx, d, reason)).To(ContainSubstring(reason))
		d.tearDown(ctx)
	})
})
