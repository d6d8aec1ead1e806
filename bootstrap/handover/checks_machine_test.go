package handover_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// spoilHelpers start each script that changes the machine. undo registers what puts it back.
const spoilHelpers = `set -e
	undo() { echo "$*" >>/run/undo; }
	aside() { mv "$1" "/run/aside-${1##*/}"; undo "mv /run/aside-${1##*/} $1"; }
	file() { mkdir -p "${1%/*}"; if [ -e "$1" ]; then aside "$1"; else undo "rm $1"; fi; printf '%s\n' "${2-}" >"$1"; }
	program() { file "$1" "#!/bin/sh
$2"; chmod 755 "$1"; }
	volume() { mkdir -p "$1"; mount -n -t tmpfs -o "$2" tmpfs "$1"; undo "umount -n $1"; }
	cloud_init() { mkdir /run/cloud-init; undo 'rm -r /run/cloud-init'; program /usr/local/bin/cloud-init "$1"; }
	plugins() { program /usr/local/bin/ctr "[ \$1 = version ] || printf 'TYPE    ID    PLATFORMS    STATUS    \nio.containerd.grpc.v1    version    -    ok    \n$1\n'"; }
`

var _ = Describe("The checks before init, on a real machine,", Label("real", "namespaces"), Ordered, ContinueOnFailure, func() {
	var (
		s      *site
		conn   *bootstrap.Connector
		host   *sandbox.Host
		config handover.Config
	)
	BeforeAll(func(ctx SpecContext) {
		land, err := landscape.Start(ctx, landscape.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(land.Close)
		s = newSite(ctx, land, 1)
		steps, err := handover.NewSteps(s.config())
		Expect(err).NotTo(HaveOccurred())
		Expect(steps.DeployCompanions(ctx)).To(Succeed())
		Expect(steps.DeployInfrastructure(ctx)).To(Succeed())
		machines, err := steps.BootstrapConfig(ctx)
		Expect(err).NotTo(HaveOccurred())
		conn, err = bootstrap.Run(ctx, machines)
		Expect(err).NotTo(HaveOccurred())
		suite.Cleanup(ctx, conn.Disconnect)
		Expect(steps.ChooseMachine(ctx, conn.Machines())).Error().NotTo(HaveOccurred())
		host = s.chosen(ctx).Host
	})
	BeforeEach(func() { config = s.config() })

	spoil := func(ctx context.Context, script string) {
		GinkgoHelper()
		DeferCleanup(func(ctx context.Context) {
			Expect(host.Run(ctx, `touch /run/undo; tac /run/undo | sh -e && rm /run/undo`)).Error().NotTo(HaveOccurred())
		})
		Expect(host.Run(ctx, spoilHelpers+script)).Error().NotTo(HaveOccurred())
	}
	check := func(ctx context.Context) error {
		GinkgoHelper()
		steps, err := handover.NewSteps(config)
		Expect(err).NotTo(HaveOccurred())
		return steps.PrepareMachine(ctx, conn)
	}
	// failWith matches the failure of one check, and of no other.
	failWith := func(want string) OmegaMatcher {
		return And(MatchError(handover.ErrCheckFailed), MatchError(MatchRegexp(`:\n  `+want+`.*$`)))
	}

	DescribeTable("pass",
		func(ctx context.Context, script string) {
			spoil(ctx, script)
			Expect(check(ctx)).To(Succeed())
		},
		Entry("a fresh one", ""),
		Entry("with ctr outside sudo's secure_path", `cp /usr/bin/ctr /opt/bin; undo rm /opt/bin/ctr; aside /usr/bin/ctr`),
		Entry("with ctr only beside the running containerd", `mkdir -p /srv/runtime; cp /usr/bin/ctr /srv/runtime; aside /usr/bin/ctr
			cp /bin/sh /srv/runtime/containerd; mkfifo /run/idle
			/srv/runtime/containerd -c 'read _ </run/idle' >/dev/null 2>&1 &
			undo kill $!; until grep -qx containerd /proc/$!/comm; do sleep 0.01; done`),
		Entry("with the plugins of containerd 1.6", `plugins 'io.containerd.grpc.v1           cri                      linux/amd64    ok        '`),
		Entry("with a distributor's build of gardenadm", `program /opt/bin/gardenadm 'echo gardenadm version v1.155.2+own.1'`),
		Entry("where cloud-init is disabled", `cloud_init 'echo status: disabled'`),
		Entry("where cloud-init has ended with an error", `cloud_init 'echo status: error; exit 1'; touch /run/cloud-init/result.json`),
		Entry("with what the kubelet's package and an empty volume leave", `file /etc/kubernetes/manifests/.kubelet-keep; mkdir -p /var/lib/etcd/lost+found`),
	)

	DescribeTable("refuse",
		func(ctx context.Context, script, want string) {
			spoil(ctx, script)
			Expect(check(ctx)).To(failWith(want))
		},
		Entry("a sudo that wants a password", Label("root"), `file /etc/sudoers.d/zz 'ALL ALL=(ALL) PASSWD: ALL'`, `sudo: .*wants a password`),
		Entry("a sudo that runs commands as another user", Label("root"), `file /etc/sudoers.d/zz 'Defaults runas_default=nobody'`, `sudo: .*as nobody, not as root`),
		Entry("a cloud-init that gives no status", `cloud_init 'echo Traceback >&2; exit 1'`, `first-boot: .*Traceback`),
		Entry("a gardenadm that needs a newer C library",
			`program /opt/bin/gardenadm 'echo "libc.so.6: version GLIBC_2.34 not found" >&2; exit 1'`, `init-program: .*GLIBC_2.34`),
		Entry("another release of gardenadm", `program /opt/bin/gardenadm 'echo gardenadm version v1.155.20'`, `gardenadm-version: .*v1.155.20`),
		Entry("a gardenadm that is empty", `program /opt/bin/gardenadm; : >/opt/bin/gardenadm`, `init-program: `),
		Entry("containerd with its CRI plugin off", `plugins ''`, `containerd: .*CRI`),
		Entry("containerd whose CRI plugin has failed", `plugins 'io.containerd.grpc.v1    cri    linux/amd64    error    '`, `containerd: .*CRI`),
		Entry("a full volume for containerd", `volume /var/lib/containerd size=1m`, `disk-space: "/var/lib/containerd has 1 MiB`),
		Entry("a full volume for the kubelet", `volume /var/lib/kubelet size=1m`, `disk-space: "/var/lib/kubelet has 1 MiB`),
		Entry("a full volume for etcd", `volume /var/lib/etcd-main size=1m`, `disk-space: "/var/lib/etcd-main has 1 MiB`),
		Entry("a full volume that containerd is configured to use",
			`volume /srv/images size=1m; file /etc/containerd/config.toml 'root = "/srv/images/containerd"'`, `disk-space: "/srv/images has 1 MiB`),
		Entry("a read-only volume", `volume /var/lib/kubelet ro,size=9g`, `disk-space: .*/var/lib/kubelet`),
		Entry("a volume without inodes", `volume /var/lib/kubelet nr_inodes=1,size=9g`, `disk-space: .*/var/lib/kubelet`),
		Entry("a static pod", `file /etc/kubernetes/manifests/kube-apiserver.yaml`, `no-cluster: .*kube-apiserver.yaml exists`),
		Entry("the data of kubeadm's etcd", `mkdir -p /var/lib/etcd/member/snap; undo rm -r /var/lib/etcd`,
			`no-cluster: .*/var/lib/etcd/member exists`),
		Entry("the data of Gardener's etcd", `mkdir -p /var/lib/etcd-main/data/new.etcd/member; undo rm -r /var/lib/etcd-main`, `no-cluster: .*new.etcd exists`),
		Entry("a name that was never filled in", `file /var/lib/gardener-node-agent/machine-name '<<MACHINE_NAME>>'`, `machine-name: .*<<MACHINE_NAME>>`),
	)

	DescribeTable("refuse a program that listens on",
		func(ctx context.Context, address, port string) {
			listener, err := host.Listen(address + ":" + port)
			Expect(err).NotTo(HaveOccurred())
			defer listener.Close()
			Expect(check(ctx)).To(failWith(`no-cluster: .*port ` + port))
		},
		Entry(nil, "0.0.0.0", "443"), Entry(nil, "127.0.0.1", "2379"), Entry(nil, "[::]", "6443"), Entry(nil, "[::]", "10250"),
	)

	DescribeTable("wait for a cloud-init that is still running, and",
		func(ctx context.Context, answer string) {
			// It ends only after it has been asked twice as root.
			spoil(ctx, `cloud_init '[ "$(id -u)" = 0 ] || { echo Permission denied >&2; exit 1; }
				[ ! -e /run/cloud-init/asked ] || touch /run/cloud-init/result.json
				touch /run/cloud-init/asked; `+answer+`'`)
			Expect(check(ctx)).To(Succeed())
			Expect(host.ReadFile("/run/cloud-init/result.json")).To(BeEmpty())
		},
		Entry("answers only root", "echo status: running"),
		Entry("reports an error of an early stage", "echo status: error; exit 1"),
	)

	It("refuse a cloud-init that never ends", func(ctx context.Context) {
		spoil(ctx, `cloud_init 'echo status: running'`)
		config.Timeout = 3 * time.Second
		Expect(check(ctx)).To(failWith("first-boot: "))
	})

	It("refuse manifests that only refer to a CloudProfile", func(ctx context.Context) {
		Expect(check(ctx)).To(Succeed())
		config.Manifests = nil
		spoil(ctx, `file `+handover.ManifestsDir+`/shoot.yaml "$(printf 'kind: Project\n---\nkind: Shoot\nspec:\n  cloudProfile:\n    kind: CloudProfile')"`)
		Expect(check(ctx)).To(failWith(`manifests: .*holds no CloudProfile`))
	})

	It("look for the init program only where its command will", func(ctx context.Context) {
		spoil(ctx, `program /opt/bin/own-init 'exit 1'`)
		config.Init.Command = []string{"own-init"}
		Expect(check(ctx)).To(failWith("init-program: .*own-init is not installed"))
		config.Init.Env = []string{"PATH=/usr/bin:/opt/bin"}
		Expect(check(ctx)).To(Succeed())
		config.Init.Command, config.Init.Env = []string{"sh", "-c", "PATH=$PATH:/opt/bin gardenadm init"}, nil
		Expect(check(ctx)).To(Succeed())
	})

	DescribeTable("pass a command line that finds gardenadm by itself:",
		func(ctx context.Context, command ...string) {
			config.Init.Command = command
			Expect(check(ctx)).To(Succeed())
		},
		Entry("after cd", "sh", "-c", "cd /opt/bin && ./gardenadm init"),
		Entry("in the directory that env gives", "env", "-C", "/opt", "bin/gardenadm", "init"),
		Entry("in a variable's directory", "sh", "-c", "D=/opt/bin; $D/gardenadm init"),
		Entry("in a quoted variable's directory", "sh", "-c", `"$HOME"/../opt/sbin/gardenadm init`),
		Entry("in a version's directory", "sh", "-c", "/opt/v*/gardenadm init"),
		Entry("on a PATH of its own", "env", "PATH=/srv/tools:/usr/bin", "gardenadm", "init"),
		Entry("on a profile's PATH", "sh", "-c", ". /etc/profile; gardenadm init"),
		Entry("on a login shell's PATH", "sh", "-lc", "gardenadm init"),
		Entry("once it has installed it", "sh", "-c", "install /mnt/download /tmp/gardenadm && /tmp/gardenadm init"),
	)

	It("refuse a gardenadm of another release in the directory that the command line changes to", func(ctx context.Context) {
		spoil(ctx, `program /opt/gardenadm 'echo gardenadm version v1.150.0'`)
		config.Init.Command = []string{"sh", "-c", "cd /opt && ./gardenadm init"}
		Expect(check(ctx)).To(failWith("gardenadm-version: .*v1.150.0"))
		config.Init.Version = "v1.150.0"
		Expect(check(ctx)).To(Succeed())
	})

	DescribeTable("refuse a command line whose gardenadm is certain to be missing:",
		func(ctx context.Context, command ...string) {
			config.Init.Command = command
			Expect(check(ctx)).To(failWith("init-program: .*gardenadm is not installed"))
		},
		Entry("as its first word", "./gardenadm", "init"),
		Entry("by its absolute path", "sh", "-c", `cd /tmp && "/srv/gardenadm" init`),
		Entry("on root's PATH", "timeout", "1h", "gardenadm", "init"),
		Entry("on root's PATH, in a script", "sh", "-c", "gardenadm init | tee log"),
	)

	It("leave an init of one's own its load balancer, but need its program to be executable", func(ctx context.Context) {
		config.Init.Command = []string{"/opt/bin/own-init"}
		listener, err := host.Listen("0.0.0.0:443")
		Expect(err).NotTo(HaveOccurred())
		defer listener.Close()
		spoil(ctx, `file /etc/kubernetes/manifests/kube-vip.yaml; program /opt/bin/own-init 'exit 1'`)
		Expect(check(ctx)).To(Succeed())
		Expect(host.Run(ctx, "chmod 644 /opt/bin/own-init")).Error().NotTo(HaveOccurred())
		Expect(check(ctx)).To(failWith("init-program: "))
	})

	// This comes last, since the login keeps the settings that it was made with.
	DescribeTable("refuse an sshd with",
		func(ctx context.Context, setting string) {
			spoil(ctx, `file /etc/ssh/sshd_config.d/00-hardened.conf '`+setting+`'`)
			Expect(host.RestartSSH(ctx)).To(Succeed())
			Expect(host.DropConnections(ctx)).To(Succeed())
			Eventually(ctx, check).WithTimeout(time.Minute).Should(failWith("tunnel: .*the server forbids it"))
		},
		Entry(nil, "AllowTcpForwarding no"), Entry(nil, "PermitOpen 127.0.0.1:6443"),
	)
})
