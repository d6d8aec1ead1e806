//go:build vm

package cluster_test

import (
	"bytes"
	"context"
	"regexp"
	"strings"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/vm"
)

const (
	namespace = "shoot--dev--root"
	// fakeServer stands for the fake bootstrap cluster, and is never dialled.
	fakeServer = "https://127.0.0.1:1"

	cniConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}`
)

// failedCheck matches a line of the error that lists the checks before init.
var failedCheck = regexp.MustCompile(`(?m)^ +([a-z-]+): `)

// failOnlyCheck matches a run of "up" in which every other check has passed.
func failOnlyCheck(name, cause string) OmegaMatcher {
	names := func(stderr string) (names []string) {
		for _, match := range failedCheck.FindAllStringSubmatch(stderr, -1) {
			names = append(names, match[1])
		}
		return names
	}
	return failWith(And(ContainSubstring(cause), WithTransform(names, HaveEach(name))))
}

// runningChecks matches the status that lists the checks that have not ended.
var runningChecks = regexp.MustCompile(`waiting for these checks on \S+: ([a-z, -]+)`)

func checksMade(progress string) (names []string) {
	for _, match := range runningChecks.FindAllStringSubmatch(progress, -1) {
		names = append(names, strings.Split(match[1], ", ")...)
	}
	return names
}

var _ = Describe("The handover, with kubeadm as init,", Ordered, func() {
	var (
		env        *bootstraptest.Env
		guest      *vm.Guest
		gardenboot tool
		nodeName   string
	)
	// The two checks that are left out concern DNS and the cloud, and not the machine.
	up := func(ctx context.Context, flags ...string) outcome {
		return gardenboot.run(ctx, "up -d testdata/manifests --init-binary testdata/gardenadm --skip-check new-shoot,cloud-network", flags...)
	}

	// interruptUp runs up, and interrupts it as soon as the condition holds. Its progress
	// is in JSON, which has every status.
	interruptUp := func(ctx context.Context, condition func(Gomega)) outcome {
		GinkgoHelper()
		interrupted, interrupt := context.WithCancel(ctx)
		defer interrupt()
		result := make(chan outcome, 1)
		go func() { result <- up(interrupted, "--log-format", "json") }()
		Eventually(ctx, func(g Gomega) {
			if len(result) > 0 {
				StopTrying("up has ended").Now()
			}
			condition(g)
		}).WithPolling(time.Second).Should(Succeed())
		interrupt()
		ended := <-result
		Expect(ended).To(HaveField("Code", 130))
		return ended
	}

	BeforeAll(func(ctx context.Context) {
		guest, _ = newGuests()
		env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: bootstraptest.AWS, Bare: true})
		kubeconfig := writeFile("kubeconfig", `{current-context: a, contexts: [{name: a, context: {cluster: a, namespace: `+namespace+`}}],
  clusters: [{name: a, cluster: {server: "`+fakeServer+`"}}]}`)
		gardenboot = tool{
			flags: []string{"--kubeconfig", kubeconfig, "--internal", "--proxy", startProxy(func(string) *vm.Guest { return guest })},
			fakes: map[string]client.Client{fakeServer: env.Client},
		}

		// We play the cloud: once there is a Machine, the guest boots with its user data.
		var machines machinev1alpha1.MachineList
		interruptUp(ctx, func(g Gomega) {
			g.Expect(env.Client.List(ctx, &machines)).To(Succeed())
			g.Expect(machines.Items).To(ConsistOf(HaveField("Status.Addresses", HaveLen(1))))
		})
		machine := machines.Items[0]
		nodeName = machine.Status.Addresses[0].Address
		var class corev1.Secret
		Expect(env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: machine.Spec.Class.Name}, &class)).To(Succeed())
		Expect(guest.Create(ctx, bytes.ReplaceAll(class.Data["userData"], []byte("<<MACHINE_NAME>>"), []byte(machine.Name)))).To(Succeed())
		waitForBoot(ctx, guest)
	}, patience)

	JustAfterEach(func(ctx context.Context) { explainFailure(ctx, gardenboot, "", guest) })

	It("stops at a containerd whose CRI plugin is off, as Docker's package leaves it", func(ctx context.Context) {
		const turnOff = `sed -i '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml && systemctl restart containerd`
		Expect(up(ctx, "--before-init", turnOff)).To(failOnlyCheck("containerd", "CRI plugin is disabled"))
	}, patience)

	It("passes every check, and runs init once although the first run is interrupted", func(ctx context.Context) {
		config := strings.NewReplacer(
			"{{.NodeName}}", nodeName, "{{.IP}}", guest.PrivateIP, "{{.PodSubnet}}", "10.244.0.0/16",
			"{{.Version}}", strings.TrimSpace(gardenboot.asRoot(ctx, "", "kubeadm version --output short")),
			// The Machine reports no IP, so the kubelet has to.
			"  kubeletExtraArgs:\n", "  kubeletExtraArgs:\n  - {name: node-ip, value: "+guest.PrivateIP+"}\n",
		).Replace(kubeadmTemplate())
		Expect(gardenboot.run(ctx, "cp --sudo", writeFile("kubeadm.yaml", config), ":/etc/kubeadm.yaml")).To(succeed())
		Expect(gardenboot.run(ctx, "cp --sudo", writeFile("cni", cniConfig), ":/etc/cni/net.d/10-pods.conflist")).To(succeed())
		gardenboot.asRoot(ctx, "", "sed -i /disabled_plugins/d /etc/containerd/config.toml; systemctl restart containerd")

		first := interruptUp(ctx, func(g Gomega) {
			g.Expect(handover.ReadRecord(ctx, env.Client, namespace)).To(HaveField("Init", handover.InitStarted))
		})
		Expect(checksMade(first.Stderr)).To(ContainElements("login", "sudo", "first-boot", "tunnel", "init-program", "gardenadm-version",
			"containerd", "machine-name", "disk-space", "clock", "no-cluster", "machines", "manifests"))
		Expect(up(ctx, "--health-timeout", "15m")).To(And(succeed(), HaveField("Stderr", ContainSubstring("control-plane has initialized successfully"))))
		Expect(gardenboot.asRoot(ctx, "", "ls /var/lib/gardenboot/jobs/v1")).To(Equal("handover-init\n"))
		Expect(gardenboot.run(ctx, "logs")).To(succeedWith(ContainSubstring("control-plane has initialized successfully")))
	}, patience)

	It("initialises the Node, and approves its serving certificate by the machine's interfaces", func(ctx context.Context) {
		k := gardenboot.forward(ctx, "")
		Expect(gardenboot.run(ctx, "node init")).To(succeedWith(And(
			ContainSubstring(`set provider ID "aws:///eu-west-1a/`), ContainSubstring("removed the uninitialized taint"))))

		Eventually(ctx, func() outcome { return gardenboot.run(ctx, "csr approve") }).Should(succeedWith(ContainSubstring("stays pending")))
		Expect(k(ctx, "logs", "--namespace", "kube-system", "etcd-"+nodeName)).To(failWith(ContainSubstring("tls")))
		Expect(gardenboot.run(ctx, "csr approve --node-network 192.0.2.0/24")).To(succeedWith(ContainSubstring("is approved")))

		k.startPod(ctx, "greeter", nodeName)
		k.expectLogsAndExec(ctx, "greeter")
		Expect(gardenboot.run(ctx, "node init")).To(succeedWith(ContainSubstring("is up to date")))
	}, patience)

	It("fails health and up once the API server is stopped, and diagnose names the cause", func(ctx context.Context) {
		Expect(gardenboot.run(ctx, "health --wait --timeout 10m")).To(succeedWith(ContainSubstring("kube-apiserver-" + nodeName)))
		gardenboot.asRoot(ctx, "", "rm /etc/kubernetes/manifests/kube-apiserver.yaml")

		// The kubelet gives the API server time to shut down, in which it still answers.
		const refused = "does not answer: port 6443"
		Eventually(ctx, func() outcome { return gardenboot.run(ctx, "health") }).Should(And(HaveField("Code", 2), HaveField("Stdout", ContainSubstring(refused))))
		Expect(up(ctx, "--health-timeout", "5s")).To(failWith(ContainSubstring(refused)))

		archive := GinkgoT().TempDir() + "/diagnose.tar.gz"
		report := decode[diagnose.Report](gardenboot.run(ctx, "diagnose --output json", archive))
		Expect(report.Cause).To(And(ContainSubstring(refused), ContainSubstring("/etc/kubernetes/manifests has no kube-apiserver")))
		Expect(runProgram(ctx, "tar", "-xOf", archive, "--wildcards", "*/pods/etcd.log")).To(succeedWith(ContainSubstring("etcdserver")))
	}, patience)

	It("refuses to run init on that machine again, although all records of it are lost", func(ctx context.Context) {
		gardenboot.asRoot(ctx, "", "rm -r /var/lib/gardenboot/jobs")
		Expect(env.Client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "gardenboot-handover"}})).To(Succeed())
		Expect(up(ctx)).To(failOnlyCheck("no-cluster", "/etc/kubernetes/admin.conf exists"))
	}, patience)
})
