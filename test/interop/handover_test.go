package interop_test

import (
	"context"
	"testing/fstest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

// downloadScript installs a stand-in for gardenadm, which only leaves a kubeconfig.
const downloadScript = `mkdir -p /var/lib/gardenadm /opt/bin /etc/kubernetes
cat >/var/lib/gardenadm/download.sh <<'SCRIPT'
#!/bin/sh -e
cat >/opt/bin/gardenadm <<GARDENADM
#!/bin/sh -e
echo "$1 \$*"
export KUBECONFIG=/etc/kubernetes/admin.conf
kubectl config set-cluster c --server https://api.example >/dev/null
kubectl config set-credentials u --token t >/dev/null
kubectl config set-context c --cluster c --user u >/dev/null
kubectl config use-context c >/dev/null
GARDENADM
chmod 755 /opt/bin/gardenadm
SCRIPT
chmod 755 /var/lib/gardenadm/download.sh
`

var _ = Describe("the handover, served by Gardener's reconcilers", onLandscape, func() {
	It("migrates everything, and leaves the ShootState that Gardener would compile", patience, func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		addUserData(ctx, shoot, downloadScript)
		persisted := &corev1.Secret{ObjectMeta: in(shoot.Namespace, "ca"), Data: map[string][]byte{"ca.crt": []byte("CA")}, Immutable: new(true)}
		persisted.Labels = map[string]string{"persist": "true"}
		Expect(shoot.Client.Create(ctx, persisted)).To(Succeed())
		config := handover.Config{Bootstrap: configFor(shoot, 1), Manifests: fstest.MapFS{"shoot.yaml": {Data: []byte("kind: Shoot\n")}}}
		spec := config.Bootstrap.Worker.Spec
		config.Infrastructure = &extensionsv1alpha1.Infrastructure{
			ObjectMeta: in("", shoot.Name),
			Spec:       extensionsv1alpha1.InfrastructureSpec{DefaultSpec: spec.DefaultSpec, Region: spec.Region, SecretRef: spec.SecretRef},
		}
		config.DNSRecord = &extensionsv1alpha1.DNSRecord{
			ObjectMeta: in("", shoot.Name+"-external"),
			Spec:       extensionsv1alpha1.DNSRecordSpec{DefaultSpec: spec.DefaultSpec, SecretRef: spec.SecretRef, Name: "api.example"},
		}

		out := gbytes.NewBuffer()
		for range 2 {
			Expect(handOver(ctx, config, "gardenadm:v1", out)).To(ContainSubstring("server: https://api.example"))
			Expect(shoot.Cloud.Running()).To(Equal(cloud.Counts{Machines: 1}))
		}
		Expect(string(out.Contents())).To(MatchRegexp(`^\[\S+\] gardenadm:v1 init -d /var/lib/gardenadm/manifests\n$`))
		Expect(shoot.Cloud.Record("api.example")).To(HaveLen(1))
		for _, obj := range []extensionsv1alpha1.Object{config.Infrastructure, config.DNSRecord, config.Bootstrap.Worker} {
			obj.SetNamespace(shoot.Namespace)
			Expect(current(ctx, shoot.Client, obj).GetExtensionStatus().GetLastOperation().Description).To(HavePrefix("Successfully migrated"))
		}

		By("comparing the file on the machine with Gardener's ShootState")
		machine := run(ctx, config.Bootstrap).Machines()[0].Name
		file, err := shoot.Cloud.Machine(machine).Host.ReadFile(handover.ManifestsDir + "/shootstate.yaml")
		Expect(err).NotTo(HaveOccurred())
		ours := &gardencorev1beta1.ShootState{}
		Expect(runtime.DecodeInto(kubernetes.GardenCodec.UniversalDeserializer(), file, ours)).To(Succeed())
		garden := fake.NewClientBuilder().WithScheme(kubernetes.GardenScheme).Build()
		Expect(shootstate.Deploy(ctx, clock.RealClock{}, garden, shoot.Client, &gardencorev1beta1.Shoot{ObjectMeta: in("garden-dev", shoot.Name)}, shoot.Namespace, true)).To(Succeed())
		theirs := current(ctx, garden, ours)

		Expect(ours.Spec.Extensions).To(And(HaveLen(1), BeComparableTo(theirs.Spec.Extensions)))
		Expect(ours.Spec.Gardener).To(HaveLen(len(theirs.Spec.Gardener)))
		Expect(theirs.Spec.Gardener).To(ContainElements(HaveField("Name", "ca"), HaveField("Type", "machine-state")))
		for i, want := range theirs.Spec.Gardener {
			have := ours.Spec.Gardener[i]
			Expect(have).To(And(HaveField("Name", want.Name), HaveField("Type", want.Type), HaveField("Labels", want.Labels)))
			if want.Type != "machine-state" {
				Expect(have.Data.Raw).To(MatchJSON(want.Data.Raw))
				continue
			}
			machines, err := shootstate.UnmarshalMachineState(want.Data.Raw)
			Expect(err).NotTo(HaveOccurred())
			Expect(machines.MachineDeployments).To(ConsistOf(HaveField("Machines", HaveLen(1))))
			// Whether a list's items have their kind depends on the client.
			Expect(shootstate.UnmarshalMachineState(have.Data.Raw)).To(BeComparableTo(machines, cmpopts.IgnoreTypes(metav1.TypeMeta{})))
		}
	})
})
