package interop_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing/fstest"

	"github.com/gardener/gardener/pkg/component"
	"github.com/gardener/gardener/pkg/utils/flow"
	secretsutils "github.com/gardener/gardener/pkg/utils/secrets"
	fakesecretsmanager "github.com/gardener/gardener/pkg/utils/secrets/manager/fake"
	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

// docs/gardenadm.md shows the next function, and refers to the two after it.

func loginWith(sshKeypair *corev1.Secret) (sshtarget.Config, error) {
	key, err := sshtarget.ParseKey(sshKeypair.Data[secretsutils.DataKeyRSAPrivateKey], nil)
	return sshtarget.Config{Signers: []ssh.Signer{key}}, err
}

func bootstrapControlPlane(ctx context.Context, config bootstrap.Config, options bastion.Options, manifests fs.FS, out io.Writer) (kubeconfig []byte, err error) {
	worker, err := bootstrap.NewWorker(config)
	if err != nil {
		return nil, err
	}
	jump, err := bastion.New(config.Client, options)
	if err != nil {
		return nil, err
	}
	// Gardener's flow has no task that always runs.
	defer func() { err = errors.Join(err, jump.Close(ctx)) }()
	config.SSH.Via = jump

	var (
		machines []bootstrap.Machine
		g        = flow.NewGraph("bootstrap")

		deployWorker = g.Add(flow.Task{
			Name: "Deploying control plane machines",
			Fn:   worker.Deploy,
		})
		waitForWorker = g.Add(flow.Task{
			Name:         "Waiting for control plane machines",
			Fn:           worker.Wait,
			Dependencies: flow.NewTaskIDs(deployWorker),
		})
		listMachines = g.Add(flow.Task{
			Name: "Listing control plane machines",
			Fn: func(ctx context.Context) (err error) {
				machines, err = bootstrap.WaitMachines(ctx, config)
				return err
			},
			Dependencies: flow.NewTaskIDs(waitForWorker),
		})
		deployBastion = g.Add(flow.Task{
			Name:         "Deploying and connecting to bastion host",
			Fn:           component.OpWait(jump).Deploy,
			Dependencies: flow.NewTaskIDs(deployWorker), // most providers read the Worker
		})
		_ = g.Add(flow.Task{
			Name: "Bootstrapping control plane on the first control plane machine",
			Fn: func(ctx context.Context) error {
				conn, err := bootstrap.Connect(ctx, config, machines[:1])
				if err != nil {
					return err
				}
				defer func() { _ = conn.Disconnect() }()
				host, err := conn.Connect(ctx, machines[0].Name)
				if err != nil {
					return err
				}
				kubeconfig, err = runInit(ctx, host.Sudo(), machines[0].Name, manifests, out)
				return err
			},
			Dependencies: flow.NewTaskIDs(listMachines, deployBastion),
		})
	)
	if err := g.Compile().Run(ctx, flow.Opts{Log: logr.FromContextOrDiscard(ctx)}); err != nil {
		return nil, flow.Errors(err)
	}
	return kubeconfig, nil
}

func runInit(ctx context.Context, root *sshtarget.Conn, machine string, manifests fs.FS, out io.Writer) ([]byte, error) {
	const dir = "/var/lib/gardenadm/manifests"
	if _, err := root.Sync(ctx, manifests, dir, sshtarget.SyncOptions{Delete: true}); err != nil {
		return nil, err
	}
	lines := sshtarget.NewPrefixer(out).Writer(machine)
	defer lines.Close()
	cmd := root.Command("/opt/bin/gardenadm", "init", "-d", dir)
	cmd.Stdout, cmd.Stderr = lines, lines
	job, err := cmd.Detach(ctx, "init") // outlives the link; a rerun follows it, and starts nothing
	if err != nil {
		return nil, err
	}
	if err := job.Wait(ctx); err != nil {
		return nil, err
	}
	return root.ReadFile(ctx, "/etc/kubernetes/admin.conf")
}

// addUserData makes the shoot's machines run script before they start sshd.
func addUserData(ctx context.Context, shoot *landscape.Shoot, script string) {
	GinkgoHelper()
	secret := current(ctx, shoot.Client, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: landscape.UserDataSecret}})
	before, last, found := strings.Cut(string(secret.Data[landscape.UserDataKey]), "systemctl")
	Expect(found).To(BeTrue())
	secret.Data[landscape.UserDataKey] = []byte(before + script + "systemctl" + last)
	Expect(shoot.Client.Update(ctx, secret)).To(Succeed())
}

var _ = Describe("our parts as tasks of Gardener's flow", onLandscape, func() {
	var (
		shoot   *landscape.Shoot
		config  bootstrap.Config
		options bastion.Options
	)
	BeforeEach(func(ctx context.Context) {
		shoot = newShoot(ctx, landscape.ShootOptions{})
		keypair, err := fakesecretsmanager.New(shoot.Client, shoot.Namespace).Generate(ctx, &secretsutils.RSASecretConfig{Name: "ssh-keypair", Bits: 2048, UsedForSSH: true})
		Expect(err).NotTo(HaveOccurred())
		addUserData(ctx, shoot, `mkdir -p /opt/bin /etc/kubernetes
cat >/opt/bin/gardenadm <<'SCRIPT'
#!/bin/sh -e
cat "$3/shoot.yaml"
echo "written by $(id -u)" >>/etc/kubernetes/admin.conf
SCRIPT
chmod 755 /opt/bin/gardenadm
echo '`+string(keypair.Data[secretsutils.DataKeySSHAuthorizedKeys])+`' >/home/gardener/.ssh/authorized_keys
`)
		config = configFor(shoot, 1)
		options, config.Bastion = *config.Bastion, nil
		config.SSH, err = loginWith(keypair)
		Expect(err).NotTo(HaveOccurred())
	})

	It("get from a Worker to a kubeconfig, and run init once in two runs", patience, func(ctx context.Context) {
		for range 2 {
			out := gbytes.NewBuffer()
			kubeconfig, err := bootstrapControlPlane(ctx, config, options, fstest.MapFS{"shoot.yaml": {Data: []byte("kind: Shoot\n")}}, out)
			Expect(err).NotTo(HaveOccurred())
			Expect(string(kubeconfig)).To(Equal("written by 0\n"))
			Expect(string(out.Contents())).To(MatchRegexp(`^\[shoot--dev--\S+\] kind: Shoot\n$`))
			Expect(shoot.Cloud.Running()).To(Equal(cloud.Counts{Machines: 1}))
		}
	})

	It("keep a failure's cause, and leave no bastion", patience, func(ctx context.Context) {
		_, err := bootstrapControlPlane(ctx, config, options, fstest.MapFS{"other.yaml": {}}, GinkgoWriter)
		exit, _ := errors.AsType[*sshtarget.ExitError](err)
		Expect(exit).To(HaveField("Code", 1), "%v", err)
		Expect(shoot.Cloud.Running()).To(Equal(cloud.Counts{Machines: 1}))
	})
})
