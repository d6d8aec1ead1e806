package interop_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/gardener/gardener/charts"
	gardenletvalidation "github.com/gardener/gardener/pkg/api/config/gardenlet/v1alpha1/validation"
	seedmanagementvalidation "github.com/gardener/gardener/pkg/api/seedmanagement/validation"
	"github.com/gardener/gardener/pkg/apis/seedmanagement"
	"github.com/gardener/gardener/pkg/apis/seedmanagement/encoding"
	seedmanagementinstall "github.com/gardener/gardener/pkg/apis/seedmanagement/install"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"github.com/gardener/gardener/pkg/chartrenderer"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/controller/gardenletdeployer"
	bootstraputil "github.com/gardener/gardener/pkg/gardenlet/bootstrap/util"
	gardenletfeatures "github.com/gardener/gardener/pkg/gardenlet/features"
	"github.com/gardener/gardener/pkg/utils/kubernetes/bootstraptoken"
	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clientset "k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/gardenlet"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

// This function is shown in docs/gardenlet.md.

func addGardenlet(g *flow.Graph, config gardenlet.Config, conn *bootstrap.Connector, clusterIsUp flow.ID) flow.ID {
	config.Prepare = func(ctx context.Context, config *gardenlet.Config) (err error) {
		config.Target, err = conn.AdminRESTConfig(ctx, conn.Machines()[0].Name)
		return err
	}
	return gardenlet.AddTo(g, config, clusterIsUp)
}

// controlPlane starts a cluster with no scheduler and no kubelet, so its pods
// are admitted and never started. It takes the machine's IP.
const controlPlane = `set -e
mkdir -p /etc/kubernetes && cd /etc/kubernetes
cat >kubeadm.yaml <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $1}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short | cut -d- -f1)
encryptionAlgorithm: ECDSA-P256
YAML
kubeadm init phase certs all --config kubeadm.yaml
kubeadm init phase kubeconfig super-admin --config kubeadm.yaml
mv super-admin.conf admin.conf
etcd --data-dir /var/lib/etcd >etcd.log 2>&1 &
kube-apiserver --advertise-address "$1" --etcd-servers http://127.0.0.1:2379 --service-cluster-ip-range 10.96.0.0/12 \
	--authorization-mode RBAC --client-ca-file pki/ca.crt --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key \
	--service-account-issuer https://kubernetes.default --service-account-key-file pki/sa.pub --service-account-signing-key-file pki/sa.key \
	--feature-gates WatchList=false >apiserver.log 2>&1 &
until kubectl --kubeconfig admin.conf get --raw /readyz; do kill -0 $!; sleep 0.3; done
kube-controller-manager --kubeconfig admin.conf --leader-elect=false --secure-port=0 \
	--controllers deployment,replicaset >controller-manager.log 2>&1 &
`

func in(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

var _ = Describe("Gardener's gardenlet chart, on an API server behind the bastion", Ordered, onLandscape, func() {
	var (
		conn   *bootstrap.Connector
		config gardenlet.Config
		target client.Client
		// reported is all that the library logged or announced.
		reported = gbytes.NewBuffer()

		deployment      = &appsv1.Deployment{ObjectMeta: in("garden", "gardenlet")}
		bootstrapSecret = &corev1.Secret{ObjectMeta: in("garden", "gardenlet-kubeconfig-bootstrap")}
		selfUpgrade     = &corev1.ConfigMap{ObjectMeta: in("garden", "gardenlet-selfupgrade-config")}
		tokenID         = bootstraptoken.TokenID(in("garden", "eu-1"))
		tokenSecret     = &corev1.Secret{ObjectMeta: in("kube-system", "bootstrap-token-"+tokenID)}
	)
	verbose := func(ctx context.Context) context.Context {
		return logr.NewContext(ctx, funcr.New(func(_, line string) { fmt.Fprintln(reported, line) }, funcr.Options{Verbosity: 100}))
	}
	whoIs := func(ctx context.Context, kubeconfig []byte) (string, error) {
		config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		review, err := clientset.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err != nil {
			return "", err
		}
		return review.Status.UserInfo.Username, nil
	}
	kubeconfig := func(ctx context.Context) []byte { return current(ctx, target, bootstrapSecret).Data["kubeconfig"] }
	// reportPodsReady stands in for the kubelet.
	reportPodsReady := func(ctx context.Context) {
		pods := &corev1.PodList{}
		Expect(target.List(ctx, pods, client.InNamespace("garden"))).To(Succeed())
		for _, pod := range pods.Items {
			ready := `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`
			Expect(client.IgnoreNotFound(target.Status().Patch(ctx, &pod, client.RawPatch(client.Merge.Type(), []byte(ready))))).To(Succeed())
		}
	}

	BeforeAll(func(ctx context.Context) {
		gardenletfeatures.RegisterFeatureGates()
		conn = run(ctx, configFor(newShoot(ctx, landscape.ShootOptions{}), 1))
		machine := conn.Machines()[0]
		host, err := conn.Connect(ctx, machine.Name)
		Expect(err).NotTo(HaveOccurred())
		var ip string
		for _, address := range machine.Addresses {
			if address.Type == corev1.NodeInternalIP {
				ip = address.Address
			}
		}
		Expect(host.Sudo().Command("sh", "-c", controlPlane, "sh", ip).Run(ctx)).To(Succeed())
		Expect(net.Dial("tcp", net.JoinHostPort(ip, "6443"))).Error().To(MatchError(syscall.ENETUNREACH))

		admin, err := host.Sudo().ReadFile(ctx, "/etc/kubernetes/admin.conf")
		Expect(err).NotTo(HaveOccurred())
		config = gardenlet.Config{Garden: shared.Config, Gardenlet: &seedmanagementv1alpha1.Gardenlet{}}
		config.Target, err = conn.RESTConfig(ctx, machine.Name, admin)
		Expect(err).NotTo(HaveOccurred())
		target, err = client.New(config.Target, client.Options{})
		Expect(err).NotTo(HaveOccurred())
		config.Chart, err = gardenlet.ChartFromFS(charts.ChartGardenlet, charts.ChartPathGardenlet)
		Expect(err).NotTo(HaveOccurred())
		// The landscape's API server is the garden's.
		manifest := strings.Replace(codeIn("gardenlet.md", "yaml")[0], "https://api.garden.example.com", shared.Config.Host, 1)
		Expect(yaml.UnmarshalStrict([]byte(manifest), config.Gardenlet)).To(Succeed())
	}, NodeTimeout(8*time.Minute))

	It("is deployed by a flow, which ends when the pods are reported ready", patience, func(ctx context.Context) {
		g, untargeted := flow.New("seed"), config
		untargeted.Target = nil
		up := g.Add(flow.Task{Name: "Cluster is up", Run: func(context.Context) error { return nil }})
		addGardenlet(g, untargeted, conn, up)
		done := make(chan error, 1)
		go func() {
			_, err := g.Run(verbose(ctx), flow.Options{Observer: func(e flow.Event) { fmt.Fprintf(reported, "%+v\n", e) }})
			done <- err
		}()

		Eventually(ctx, func() bool {
			return len(done) > 0 || strings.Contains(string(reported.Contents()), "2 of 2 replicas are up to date, 0 available")
		}).Should(BeTrue())
		Expect(done).NotTo(Receive())
		reportPodsReady(ctx)
		Eventually(ctx, done).Should(Receive(Succeed()))
		Expect(current(ctx, target, deployment).Status.AvailableReplicas).To(BeEquivalentTo(2))
	})

	It("leaves a bootstrap kubeconfig there that the garden accepts, under Gardener's name for the token", func(ctx context.Context) {
		Eventually(whoIs).WithArguments(ctx, kubeconfig(ctx)).Should(Equal("system:bootstrap:" + tokenID))
		Expect(string(current(ctx, shared.Client, tokenSecret).Data["description"])).To(Equal(bootstraputil.Description(bootstraputil.KindGardenlet, "garden", "eu-1")))
	})

	It("shows the token in no log line or event, at any verbosity", func(ctx context.Context) {
		secret := current(ctx, shared.Client, tokenSecret).Data["token-secret"]
		Expect(string(reported.Contents())).To(And(
			ContainSubstring("Gardenlet is deployed"),
			Not(ContainSubstring(string(secret))),
			Not(ContainSubstring(base64.StdEncoding.EncodeToString(secret))),
			Not(ContainSubstring(base64.StdEncoding.EncodeToString(kubeconfig(ctx))[:100])),
			Not(ContainSubstring("token-secret"))))
	})

	It("has a configuration that passes Gardener's decoder and validation", func(ctx context.Context) {
		volumes := current(ctx, target, deployment).Spec.Template.Spec.Volumes
		mounted := current(ctx, target, &corev1.ConfigMap{ObjectMeta: in("garden", volumes[len(volumes)-1].ConfigMap.Name)})
		rendered, err := encoding.DecodeGardenletConfigurationFromBytes([]byte(mounted.Data["config.yaml"]), true)
		Expect(err).NotTo(HaveOccurred())
		Expect(gardenletvalidation.ValidateGardenletConfiguration(rendered, nil)).To(BeEmpty())
		Expect(rendered.SeedConfig.Name).To(Equal("eu-1"))
		Expect(rendered.GardenClientConnection.BootstrapKubeconfig).To(Equal(&corev1.SecretReference{Namespace: "garden", Name: bootstrapSecret.Name}))
	})

	It("has a Gardenlet for self-upgrades that passes them too", func(ctx context.Context) {
		scheme := runtime.NewScheme()
		seedmanagementinstall.Install(scheme)
		resource := &seedmanagement.Gardenlet{}
		Expect(runtime.DecodeInto(serializer.NewCodecFactory(scheme).UniversalDecoder(), []byte(current(ctx, target, selfUpgrade).Data["gardenlet.yaml"]), resource)).To(Succeed())
		Expect(seedmanagementvalidation.ValidateGardenlet(resource)).To(BeEmpty())
		Expect(resource.Name).To(Equal("eu-1"))
	})

	It("is what Gardener's own deployer would apply, with the same token", func(ctx context.Context) {
		resource := config.Gardenlet.DeepCopy()
		seedmanagementv1alpha1.SetObjectDefaults_Gardenlet(resource)
		theirs, err := encoding.DecodeGardenletConfiguration(&resource.Spec.Config, false)
		Expect(err).NotTo(HaveOccurred())
		values, err := gardenletdeployer.PrepareGardenletChartValues(ctx, GinkgoLogr, shared.Client, rest.CopyConfig(shared.Config), target, nil, resource, nil,
			gardenletdeployer.NewValuesHelper(nil), seedmanagementv1alpha1.BootstrapToken, "", &resource.Spec.Deployment.GardenletDeployment, theirs, "garden")
		Expect(err).NotTo(HaveOccurred())
		renderer, err := chartrenderer.NewForConfig(config.Target)
		Expect(err).NotTo(HaveOccurred())
		rendered, err := renderer.RenderEmbeddedFS(charts.ChartGardenlet, charts.ChartPathGardenlet, "gardenlet", "garden", values)
		Expect(err).NotTo(HaveOccurred())

		compared := 0
		for reader := kubernetes.NewManifestReader(rendered.Manifest()); ; compared++ {
			obj, err := reader.Read()
			if errors.Is(err, io.EOF) {
				break
			}
			Expect(err).NotTo(HaveOccurred())
			ours := obj.DeepCopy()
			Expect(target.Get(ctx, client.ObjectKeyFromObject(obj), ours)).To(Succeed())
			Expect(target.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("gardener"), client.ForceOwnership, client.DryRunAll)).To(Succeed())
			obj.SetManagedFields(nil)
			ours.SetManagedFields(nil)
			Expect(obj.Object).To(BeComparableTo(ours.Object))
		}
		Expect(compared).To(Equal(16))
	})

	It("changes nothing on a rerun", patience, func(ctx context.Context) {
		before, token := current(ctx, target, deployment), current(ctx, shared.Client, tokenSecret)
		Expect(gardenlet.Deploy(ctx, config)).To(Equal(gardenlet.Completed))
		Expect(current(ctx, target, deployment).Generation).To(Equal(before.Generation))
		Expect(current(ctx, shared.Client, tokenSecret)).To(Equal(token))
	})

	It("gets a new token for an expired one, new pods to read it, and a corrected Gardenlet", patience, func(ctx context.Context) {
		old, token := kubeconfig(ctx), current(ctx, shared.Client, tokenSecret)
		token.Data["expiration"] = []byte(time.Now().Add(-time.Minute).Format(time.RFC3339))
		Expect(shared.Client.Update(ctx, token)).To(Succeed())
		before := current(ctx, target, deployment).Spec.Template.Annotations
		config.Gardenlet.Spec.Deployment.Helm.OCIRepository.Tag = new("corrected")

		Expect(gardenlet.Deploy(ctx, config)).To(Equal(gardenlet.Completed))
		Eventually(whoIs).WithArguments(ctx, kubeconfig(ctx)).Should(Equal("system:bootstrap:" + tokenID))
		Eventually(func() error { _, err := whoIs(ctx, old); return err }).Should(Satisfy(apierrors.IsUnauthorized))
		Expect(current(ctx, target, deployment).Spec.Template.Annotations).NotTo(Equal(before))
		Expect(current(ctx, target, selfUpgrade).Data["gardenlet.yaml"]).To(ContainSubstring("tag: corrected"))
	})

	It("is left alone once it has its certificate, and guarded against another Seed", patience, func(ctx context.Context) {
		// What the gardenlet does when its certificate has come.
		Expect(target.Create(ctx, &corev1.Secret{ObjectMeta: in("garden", "gardenlet-kubeconfig")})).To(Succeed())
		Expect(target.Delete(ctx, bootstrapSecret)).To(Succeed())
		Expect(shared.Client.Delete(ctx, tokenSecret)).To(Succeed())
		before := current(ctx, target, deployment)
		config.Gardenlet.Spec.Deployment.Image.Tag = new("older")

		Expect(gardenlet.Deploy(ctx, config)).To(Equal(gardenlet.LeftAlone))
		config.Gardenlet.Name = "eu-2"
		Expect(gardenlet.Deploy(ctx, config)).Error().To(MatchError(gardenlet.ErrWrongTarget))
		Expect(current(ctx, target, deployment).Generation).To(Equal(before.Generation))
		Expect(shared.Client.Get(ctx, client.ObjectKeyFromObject(tokenSecret), &corev1.Secret{})).To(Satisfy(apierrors.IsNotFound))
	})
})
