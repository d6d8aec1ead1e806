//go:build vm

package cluster_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"golang.org/x/crypto/ssh"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/test/rig/vm"
)

// userData makes a guest look like a server that someone has set up: it has a
// known host key, and a login with sudo.
const userData = `#!/bin/sh -e
useradd --create-home --password '*' gardener
echo 'gardener ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/gardener
mkdir /home/gardener/.ssh
echo '%s' >/home/gardener/.ssh/authorized_keys
echo '%s' >/etc/ssh/ssh_host_ed25519_key
rm /etc/ssh/ssh_host_ed25519_key.pub
systemctl enable --now ssh
`

const inventoryEntry = `
  - name: %s
    addresses: [{type: InternalIP, address: %s}]
    providerID: metal://%[1]s
    zone: rack-1
    hostKey: %[3]s`

// newKey returns a private key in PEM, and its public key as one line.
func newKey() (private, public string) {
	GinkgoHelper()
	_, key, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	block, err := ssh.MarshalPrivateKey(key, "")
	Expect(err).NotTo(HaveOccurred())
	signer, err := ssh.NewSignerFromKey(key)
	Expect(err).NotTo(HaveOccurred())
	return string(pem.EncodeToMemory(block)), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
}

// decode returns what a program that must have succeeded has printed in JSON.
func decode[T any](result outcome) (value T) {
	GinkgoHelper()
	Expect(result).To(succeed())
	Expect(json.Unmarshal([]byte(result.Stdout), &value)).To(Succeed())
	return value
}

var _ = Describe("examples/kubeadm, on two machines,", Ordered, func() {
	machines := []string{"first", "second"}
	var (
		first, second *vm.Guest
		gardenboot    tool
		install       func(context.Context) outcome
		kubeconfig    string
	)
	BeforeAll(func(ctx context.Context) {
		first, second = newGuests()
		loginKey, authorizedKey := newKey()
		inventory := "version: 1\nmachines:"
		for i, guest := range []*vm.Guest{first, second} {
			hostKey, knownKey := newKey()
			Expect(guest.Create(ctx, fmt.Appendf(nil, userData, authorizedKey, hostKey))).To(Succeed())
			inventory += fmt.Sprintf(inventoryEntry, machines[i], guest.PrivateIP, knownKey)
		}
		proxy := startProxy(func(ip string) *vm.Guest {
			return map[string]*vm.Guest{first.PrivateIP: first, second.PrivateIP: second}[ip]
		})
		login := []string{"--inventory", writeFile("machines.yaml", inventory), "--ssh-key", writeFile("key", loginKey), "--proxy", proxy}
		gardenboot = tool{flags: append([]string{"--internal"}, login...)}

		program, err := gexec.Build("github.com/gardenboot/gardenboot/examples/kubeadm")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(gexec.CleanupBuildArtifacts)
		kubeconfig = GinkgoT().TempDir() + "/admin.conf"
		args := append([]string{"--control-plane", "first", "--config", writeFile("kubeadm.yaml", kubeadmTemplate()), "--kubeconfig-output", kubeconfig}, login...)
		install = func(ctx context.Context) outcome { return runProgram(ctx, program, args...) }
		waitForBoot(ctx, first)
		waitForBoot(ctx, second)
	}, patience)

	JustAfterEach(func(ctx context.Context) {
		explainFailure(ctx, gardenboot, "first", first)
		explainFailure(ctx, gardenboot, "second", second)
	})

	nodes := func(ctx context.Context, k kubectl) []corev1.Node {
		GinkgoHelper()
		return decode[corev1.NodeList](k(ctx, "get", "nodes", "--output", "json")).Items
	}
	beReadyNode := func(name string, guest *vm.Guest) OmegaMatcher {
		return And(
			HaveField("Name", name),
			HaveField("Labels", HaveKeyWithValue(corev1.LabelTopologyZone, "rack-1")),
			HaveField("Spec.ProviderID", "metal://"+name),
			HaveField("Spec.Taints", Not(ContainElement(HaveField("Key", ContainSubstring("uninitialized"))))),
			HaveField("Status.Addresses", ConsistOf(HaveField("Address", guest.PrivateIP), HaveField("Address", name))),
			HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.NodeReady), HaveField("Status", corev1.ConditionTrue)))),
		)
	}
	expectPodsToMeet := func(ctx context.Context, k kubectl) {
		GinkgoHelper()
		Eventually(ctx, func() outcome {
			ip := k(ctx, "get", "pod", "on-first", "--output", "jsonpath={.status.podIP}").Stdout
			return k(ctx, "exec", "on-second", "--", "wget", "-qO-", "http://"+ip+"/hostname")
		}).Should(succeedWith("on-first\n"))
	}

	It("goes from an inventory to a kubeconfig and Ready Nodes, and leaves no join token behind", func(ctx context.Context) {
		result := install(ctx)
		Expect(result).To(succeed())
		Expect(os.ReadFile(kubeconfig)).To(ContainSubstring("server: https://" + first.PrivateIP + ":6443"))
		k := gardenboot.forward(ctx, "first")
		Expect(nodes(ctx, k)).To(ConsistOf(beReadyNode("first", first), beReadyNode("second", second)))

		token := strings.TrimSpace(gardenboot.asRoot(ctx, "second", "sed -n 's/^ *token: //p' /run/installer/join.conf"))
		id, secret, _ := strings.Cut(token, ".")
		Expect(secret).To(HaveLen(16))
		requests := decode[certificatesv1.CertificateSigningRequestList](k(ctx, "get", "csr", "--output", "json")).Items
		Expect(requests).To(ContainElement(HaveField("Spec.Username", "system:bootstrap:"+id)))
		Expect(k(ctx, "get", "secret", "--namespace", "kube-system", "bootstrap-token-"+id)).To(failWith(ContainSubstring("NotFound")))
		// The journal has each command line that sudo has run.
		logs := gardenboot.asRoot(ctx, "second", "journalctl --output cat; cat /var/lib/gardenboot/jobs/v1/kubeadm-join/std*")
		Expect(logs).To(And(ContainSubstring("COMMAND="), ContainSubstring("This node has joined")))
		Expect(logs + result.Stdout + result.Stderr).NotTo(ContainSubstring(secret))
	}, patience)

	It("runs pods that reach each other, with logs and exec through the tunnel", func(ctx context.Context) {
		k := gardenboot.forward(ctx, "first")
		k.startPod(ctx, "on-first", "first")
		k.startPod(ctx, "on-second", "second")
		k.expectLogsAndExec(ctx, "on-first")
		k.expectLogsAndExec(ctx, "on-second")
		expectPodsToMeet(ctx, k)
		// kubeadm keeps its control plane out of load balancers.
		Expect(gardenboot.run(ctx, "node targets")).To(succeedWith("second metal://second " + second.PrivateIP + "\n"))
	}, patience)

	// kubeletStarts returns, for each machine, an ID that changes whenever its kubelet starts.
	kubeletStarts := func(ctx context.Context) (ids []string) {
		GinkgoHelper()
		for _, machine := range machines {
			ids = append(ids, gardenboot.asRoot(ctx, machine, "systemctl show kubelet --property InvocationID"))
		}
		return ids
	}

	It("is safe to run again", func(ctx context.Context) {
		before := kubeletStarts(ctx)
		saved, err := os.ReadFile(kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		Expect(os.Remove(kubeconfig)).To(Succeed())

		Expect(install(ctx)).To(succeed())
		Expect(os.ReadFile(kubeconfig)).To(Equal(saved))
		Expect(kubeletStarts(ctx)).To(Equal(before))
	}, patience)

	It("stops a rolling restart of the kubelets at the first one that fails its check", func(ctx context.Context) {
		roll := func(timeout, edit string) outcome {
			return gardenboot.run(ctx, "exec --all --sudo --wait-timeout "+timeout, "--wait-for", "busybox wget -qO- http://127.0.0.1:10248/healthz",
				"--", "sh", "-ec", "sed -i '"+edit+"' /var/lib/kubelet/config.yaml; systemctl restart kubelet")
		}
		before := kubeletStarts(ctx)
		Expect(roll("30s", "$a maxPods: many")).To(failWith(ContainSubstring("can't connect")))
		Expect(kubeletStarts(ctx)).To(HaveExactElements(Not(Equal(before[0])), before[1]))
		Expect(gardenboot.asRoot(ctx, "second", "cat /var/lib/kubelet/config.yaml")).NotTo(ContainSubstring("maxPods"))

		Expect(roll("10m", "/^maxPods/d")).To(succeed())
		Expect(kubeletStarts(ctx)[1]).NotTo(Equal(before[1]))
	}, patience)

	It("comes back from a reboot of the first machine", func(ctx context.Context) {
		const bootID = "cat /proc/sys/kernel/random/boot_id"
		before := gardenboot.asRoot(ctx, "first", bootID)
		Expect(gardenboot.run(ctx, "reboot first --timeout 20m")).To(succeed())
		Expect(gardenboot.asRoot(ctx, "first", bootID)).NotTo(Equal(before))

		k := gardenboot.forward(ctx, "first")
		expectPodsToMeet(ctx, k)
		k.expectLogsAndExec(ctx, "on-first")
		report := decode[health.Report](gardenboot.run(ctx, "health --wait --timeout 10m --output json"))
		Expect(report.Machines).To(HaveExactElements(HaveField("APIServer", health.Ready), HaveField("APIServer", health.None)))
		Expect(report.Pods).To(And(HaveLen(4), HaveEach(HaveField("Ready", true))))
		Expect(nodes(ctx, k)).To(ConsistOf(beReadyNode("first", first), beReadyNode("second", second)))
	}, patience)
})
