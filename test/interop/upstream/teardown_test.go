//go:build upstream

package upstream_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"os/exec"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/interop/lab"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

var _ = Describe("After an init that has failed on provider-local, the full tool", Ordered, inLab, func() {
	var (
		l      *lab.Lab
		failed string
	)
	command := func(ctx context.Context, args ...string) *exec.Cmd {
		return gardenboot(ctx, append(args, "-d", l.ConfigDir, "--kubeconfig", l.Kubeconfig)...)
	}
	BeforeAll(func(ctx context.Context) {
		l = startLab(ctx)
		output, err := command(ctx, "up", "--bastion-ingress-cidr", l.Ingress, "--skip-bastion-deletion", "--before-init", "touch "+landscape.FailInit).CombinedOutput()
		GinkgoWriter.Println(string(output))
		Expect(err).To(MatchError("exit status 1"))
		Expect(string(output)).To(And(ContainSubstring("--retry-init"), ContainSubstring("gardenboot diagnose")))
		Expect(get(ctx, l.Client, &extensionsv1alpha1.Worker{ObjectMeta: named("demo")}).Status.LastOperation.Type).To(BeEquivalentTo("Migrate"))
		failed, _ = onlyMachine(ctx, l)
	}, NodeTimeout(10*time.Minute))

	It("names the cause, and archives the controllers' logs and no secret", patience, func(ctx context.Context) {
		file := l.Dir + "/report.tar.gz"
		output, err := command(ctx, "diagnose", file, "--bastion-ingress-cidr", l.Ingress, "--skip-bastion-deletion").CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))
		GinkgoWriter.Println(string(output))
		Expect(string(output)).To(ContainSubstring("failing, because " + landscape.FailInit + " exists"))

		Expect(exec.CommandContext(ctx, "tar", "-tzf", file).Output()).To(ContainSubstring("gardener-extension-provider-local"))
		contents, err := exec.CommandContext(ctx, "tar", "-xzOf", file).Output()
		Expect(err).NotTo(HaveOccurred())
		var secrets corev1.SecretList
		Expect(l.Client.List(ctx, &secrets, client.InNamespace(namespace))).To(Succeed())
		for _, secret := range secrets.Items {
			for key, value := range secret.Data {
				if bytes.Contains(value, []byte("PRIVATE KEY")) || key == "kubeconfig" || key == "cloud_config" {
					Expect(bytes.Contains(contents, value[len(value)/2:][:32])).To(BeFalse(), "%s of %s", key, secret.Name)
					Expect(bytes.Contains(contents, []byte(base64.StdEncoding.EncodeToString(value)))).To(BeFalse(), "%s of %s", key, secret.Name)
				}
			}
		}
	})

	It("tears everything down, though killed at each task", patience, func(ctx context.Context) {
		killed := killAtEachTask(func() *exec.Cmd {
			return command(ctx, "down", "--all", "--confirm", namespace, "--bastion-ingress-cidr", l.Ingress, "--log-format", "json")
		}, func(string) {})
		Expect(killed).To(ContainElements("Take back Worker demo", "Delete Worker demo", "Delete Infrastructure demo", "Delete keys and records"))

		for _, list := range []client.ObjectList{
			&extensionsv1alpha1.BastionList{}, &extensionsv1alpha1.DNSRecordList{}, &extensionsv1alpha1.WorkerList{}, &extensionsv1alpha1.InfrastructureList{},
			&machinev1alpha1.MachineList{}, &machinev1alpha1.MachineSetList{}, &machinev1alpha1.MachineDeploymentList{}, &machinev1alpha1.MachineClassList{},
		} {
			Expect(l.Client.List(ctx, list)).To(Succeed())
			Expect(list).To(HaveField("Items", BeEmpty()))
		}
		for _, list := range []client.ObjectList{&corev1.PodList{}, &corev1.ServiceList{}} {
			Expect(l.Client.List(ctx, list, client.InNamespace("infra-"+namespace))).To(Succeed())
			Expect(list).To(HaveField("Items", BeEmpty()))
		}
		for _, list := range []client.ObjectList{&corev1.SecretList{}, &corev1.ConfigMapList{}} {
			Expect(l.Client.List(ctx, list, client.InNamespace(namespace))).To(Succeed())
			Expect(list).NotTo(HaveField("Items", ContainElement(Or(HaveField("Name", HavePrefix("gardenboot")), HaveField("Finalizers", ContainElement(HavePrefix("machine.")))))))
		}
		Expect(get(ctx, l.Client, &corev1.Secret{ObjectMeta: named("cloudprovider")}).Finalizers).To(BeEmpty())
		Expect(l.Addresses("api.demo.garden.local.gardener.cloud")).To(BeEmpty())
	})

	It("then starts afresh", patience, func(ctx context.Context) {
		output, err := command(ctx, "up", "--bastion-ingress-cidr", l.Ingress, "--skip-bastion-deletion").CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))
		name, host := onlyMachine(ctx, l)
		Expect(name).NotTo(Equal(failed))
		Expect(landscape.InitRunsOn(host)).To(Equal(1))
	})
})
