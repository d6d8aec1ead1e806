//go:build upstream

package openstack_test

import (
	"bytes"
	"context"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/interop/lab"
	"github.com/gardenboot/gardenboot/test/interop/mockstack"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

const apiServerName = "api.demo." + mockstack.DNSZone

// tearDownCluster deletes a Shoot that init has restored. Only what init has made
// for itself may stay, and the tool must name it.
func tearDownCluster(ctx context.Context, d directory) {
	GinkgoHelper()
	output := d.tearDown(ctx, "--force-running-cluster")
	Expect(d.lab.OpenStack.Resources()).To(ConsistOf(
		And(HaveField("Kind", mockstack.KeyPair), HaveField("Name", "kube-system")),
		And(HaveField("Kind", mockstack.RecordSet), HaveField("Name", "api.internal.demo."+mockstack.DNSZone+".")),
	))
	Expect(output).To(And(ContainSubstring("key pair kube-system"), ContainSubstring("api.internal.")))
}

var _ = Describe("From an empty directory, with no edit by hand,", Ordered, inLab, func() {
	var d directory
	BeforeAll(func(ctx context.Context) { d = newDirectory(ctx) }, patience)

	It("init writes what plan accepts", patience, func(ctx context.Context) {
		before := d.lab.OpenStack.Resources()
		Expect(succeeds(ctx, d.start(ctx, "plan", "-d", d.path))).To(And(ContainSubstring(mockstack.Flavor), ContainSubstring(apiServerName)))
		Expect(d.lab.OpenStack.Resources()).To(Equal(before))
	})

	It("up makes a cluster, which takes the cloud over", patience, func(ctx context.Context) {
		succeeds(ctx, d.run(ctx, "up"))

		Expect(d.servers("-control-plane-")).To(HaveLen(1))
		machine := d.lab.OpenStack.Host(d.servers("-control-plane-")[0].Name)
		Expect(landscape.InitRunsOn(machine)).To(Equal(1))
		Expect(d.lab.OpenStack.Records(apiServerName)).To(ConsistOf(machine.Addresses[0].IPv4.String()))
		Expect(d.lab.OpenStack.Resources(mockstack.Network)).To(ConsistOf(HaveField("Name", "kube-system")))
		Expect(d.servers("-worker-")).To(HaveLen(1))
	})

	It("export still reaches the machine", patience, func(ctx context.Context) {
		exported := filepath.Join(GinkgoT().TempDir(), "export")
		succeeds(ctx, d.run(ctx, "export", exported))
		Expect(filepath.Join(exported, "kubeconfig")).To(BeARegularFile())
	})

	It("down --all needs force, and then leaves only what it names", patience, func(ctx context.Context) {
		before := d.lab.OpenStack.Resources()
		Expect(fails(ctx, d.run(ctx, "down", "--all", "--confirm", namespace))).To(ContainSubstring("--force-running-cluster"))
		Expect(d.lab.OpenStack.Resources()).To(Equal(before))
		tearDownCluster(ctx, d)
	})
})

var _ = Describe("With a server group, and an init that fails past the restore,", Ordered, inLab, func() {
	var (
		d       directory
		machine mockstack.Resource
	)
	BeforeAll(func(ctx context.Context) { d = newDirectory(ctx, "--set=server-group-policy=soft-anti-affinity") }, patience)

	It("the machine survives the restore", patience, func(ctx context.Context) {
		Expect(fails(ctx, d.run(ctx, "up", "--before-init", "touch "+lab.FailAfterRestore))).To(And(ContainSubstring("failing after the restore"), ContainSubstring("--retry-init")))

		Expect(d.lab.OpenStack.Resources(mockstack.Network)).To(ConsistOf(HaveField("Name", "kube-system")))
		Expect(d.lab.OpenStack.Resources(mockstack.ServerGroup)).To(HaveLen(1))
		Expect(d.servers("-control-plane-")).To(HaveLen(1))
		machine = d.servers("-control-plane-")[0]
		Expect(landscape.InitRunsOn(d.lab.OpenStack.Host(machine.Name))).To(Equal(1))
	})

	It("diagnose finds the cause on the machine", patience, func(ctx context.Context) {
		archive := filepath.Join(GinkgoT().TempDir(), "report.tar.gz")
		Expect(succeeds(ctx, d.run(ctx, "diagnose", archive))).To(ContainSubstring("failing after the restore"))
		contents, err := exec.CommandContext(ctx, "tar", "-xzOf", archive).Output()
		Expect(err).NotTo(HaveOccurred())
		Expect(bytes.Contains(contents, []byte(mockstack.Password))).To(BeFalse(), "the archive has the password")
	})

	It("--retry-init finishes on the same machine", patience, func(ctx context.Context) {
		succeeds(ctx, d.run(ctx, "exec", "--sudo", "--", "rm", lab.FailAfterRestore))
		succeeds(ctx, d.run(ctx, "up", "--retry-init"))
		Expect(d.servers("-control-plane-")).To(ConsistOf(machine))
		Expect(d.lab.OpenStack.Resources(mockstack.ServerGroup)).To(HaveLen(1))
	})

	It("down --all leaves only what it names", patience, func(ctx context.Context) {
		tearDownCluster(ctx, d)
	})
})
