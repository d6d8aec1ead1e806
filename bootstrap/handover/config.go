package handover

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// ManifestsDir is the directory on the machine that receives [Config.Manifests].
const ManifestsDir = "/var/lib/gardenadm/manifests"

// ErrInvalidConfig says that the [Config] is wrong. The error names every wrong
// field, and nothing was created. One in Config.Bootstrap may be
// [bootstrap.ErrInvalidConfig] instead.
var ErrInvalidConfig = errs.GoOrTool("invalid handover.Config", "the flags or files are wrong")

// Config describes a handover. It needs Bootstrap.Client and Bootstrap.Worker.
// Its objects are copied. An object or a secretRef without a namespace gets the
// Worker's.
type Config struct {
	// Bootstrap says which machines to make and how to reach them. Its Prepare
	// runs before the first step, and its Observer receives the events of [Run].
	// Three things may be left out:
	//
	//   - SSH.Signers: the key is that of [SSHKey], and is generated if there is
	//     none. With gardenadm's init, that key is used beside given ones.
	//   - A pool's UserDataSecretRef: user data is generated that creates the
	//     login, with sudo and the first key, and enables sshd.
	//   - The Worker's InfrastructureProviderStatus: it is the Infrastructure's.
	Bootstrap bootstrap.Config

	// Companions are created or updated before the Worker: its Namespace, its
	// Cluster, and Secrets and ConfigMaps in its namespace. In a pool's user data,
	// "<<SSH_PUBLIC_KEY>>" becomes the first key, and "<<HOST_KEY_PROOF>>" is filled
	// in as by [bootstrap.AddHostKeyProof]. A missing Namespace is created.
	// The Cluster and the Secrets that are referred to must be here or exist.
	Companions []client.Object

	// Infrastructure is deployed before the Worker. If it exists and differs, it is
	// changed only with Bootstrap.Update. Nil: none is deployed, and the provider
	// status is taken from the one named like the Worker, if there is one.
	Infrastructure *extensionsv1alpha1.Infrastructure

	// DNSRecord is deployed before init. If it has no values, it points at the
	// chosen machine's IP address. Nil: none is deployed.
	DNSRecord *extensionsv1alpha1.DNSRecord

	// Resolver looks the API server's name up, to find a Shoot that is running
	// already: see [ErrShootMayBeRunning]. For a private zone, give one that sees
	// it. Nil: Bootstrap.SSH.Via if that is a Resolver, and otherwise the system's.
	Resolver Resolver

	// SkipMigration is for an init that does not take the machines over. The bootstrap
	// cluster goes on managing them: machine-controller-manager keeps running, nothing
	// is migrated, and no ShootState is written.
	SkipMigration bool

	// Manifests are mirrored to [ManifestsDir], except for names that start with a
	// dot. Nil: the directory is left as it is, apart from the ShootState.
	Manifests fs.FS

	// Init describes the command that creates the cluster.
	Init Init

	// KubeconfigFile is a local file for the kubeconfig. It is replaced whole, with
	// the mode 0600, once init has succeeded. Empty: no file.
	KubeconfigFile string

	// HealthTimeout is how long the last step, [Steps.CheckCluster], waits for the
	// new cluster's API server and its first Node. Zero: 5 minutes.
	HealthTimeout time.Duration

	// Timeout bounds each step that waits for the bootstrap cluster or copies
	// files. Zero: 10 minutes.
	Timeout time.Duration
}

// Init describes the command that creates the cluster. It runs once, as root, and
// keeps running if the SSH connection drops. The zero value runs gardenadm and
// discards its output.
type Init struct {
	// Before lists what prepares the machine, such as installing gardenadm. These
	// run in order, after the manifests are there and before the migration, and
	// again in each rerun until the command has started. Nil: nothing.
	Before []Task

	// Checks are made beside the handover's own, all at once, after Before. Any
	// failure is [ErrCheckFailed], and holds the migration back. Nil: only our own.
	Checks []Task

	// SkipChecks names checks to leave out, among Checks and these: new-shoot,
	// cloud-network, node-agent-name, login, sudo, first-boot, tunnel, init-program,
	// gardenadm-version, containerd, machine-name, disk-space, clock, no-cluster,
	// machines and manifests. Nil: none.
	//
	// Two more belong to [Steps.CheckCluster]: name node if init makes no Node, and
	// api-server if it starts no API server either. Leaving tunnel out does the same.
	SkipChecks []string

	// Binary is a local file that is uploaded as [Init.Program], ahead of
	// Before. Empty: the image, the user data or Before brings the program.
	Binary string

	// Command is the program and its arguments.
	// Empty: /opt/bin/gardenadm init -d [ManifestsDir].
	//
	// It counts as gardenadm's init if a word names gardenadm and a later one is
	// "init", also behind env, sudo or sh -c. Each pool then needs the
	// nodeAgentSecretName that Gardener computes for it, or init would replace
	// the machine under itself.
	Command []string

	// LogLevel is passed to the default Command as --log-level. Empty: gardenadm's
	// own default. It has no effect on a Command that is given.
	LogLevel string

	// Version is the release that gardenadm must report before the migration, if
	// Command names it. Empty: v1.155.2, whose hash of a pool we know.
	Version string

	// RunsGardenadm says that Command runs gardenadm init although its words do
	// not show that, as with a wrapper script. False: the words decide.
	RunsGardenadm bool

	// Env holds NAME=value pairs for the command, as in [sshtarget.Cmd]. Nil: none.
	Env []string

	// Output receives both of the command's streams, in lines that start with
	// "[machine] ". A rerun that finds it running or failed starts from its first
	// line. Nil discards them; they stay on the machine either way. A Write
	// that blocks does not hold up a cancellation, and may outlast the run.
	Output io.Writer

	// Signals are passed on to the command. Nil: none.
	Signals <-chan ssh.Signal

	// Timeout bounds the wait. Its end, like the context's, leaves the command
	// running for a rerun to follow. Zero: 30 minutes.
	Timeout time.Duration

	// Retry starts the command again, on the same machine, if an earlier run
	// started it and it has failed. False: that is [ErrInitFailed] again. A
	// command that is running or has succeeded is never started again.
	Retry bool

	// RetryID is Retry for a program that runs again and again, such as a controller.
	// It starts a failed command again only if the last start was under another ID,
	// so each new value asks for one retry. A value that comes while the command runs
	// asks for none. Empty: none.
	RetryID string

	// Kubeconfig is the file that the command leaves on the machine.
	// Empty: /etc/kubernetes/admin.conf.
	Kubeconfig string
}

// mayRetry reports whether a failed command may be started again. With RetryID, the
// record and the machine decide.
func (i Init) mayRetry() bool { return i.Retry || i.RetryID != "" }

func (i Init) command() []string {
	if len(i.Command) > 0 {
		return i.Command
	}
	command := []string{"/opt/bin/gardenadm", "init", "-d", ManifestsDir}
	if i.LogLevel != "" {
		command = append(command, "--log-level="+i.LogLevel)
	}
	return command
}

// Task is one of [Init.Before] or [Init.Checks].
type Task struct {
	// Name is the task's name in the flow. It is required, and unique there.
	Name string
	// Run gets the chosen machine as root. It must be safe to repeat.
	Run func(ctx context.Context, root *sshtarget.Conn) error
	// Timeout bounds Run. Zero: [Config.Timeout].
	Timeout time.Duration
}

// clone returns a copy whose objects and lists the caller's edits do not reach.
func (c Config) clone() Config {
	c.Bootstrap.Worker = c.Bootstrap.Worker.DeepCopy()
	c.Bootstrap.SSH.Signers = slices.Clone(c.Bootstrap.SSH.Signers)
	if options := c.Bootstrap.Bastion; options != nil {
		c.Bootstrap.Bastion = new(*options)
	}
	c.Infrastructure, c.DNSRecord = c.Infrastructure.DeepCopy(), c.DNSRecord.DeepCopy()
	c.Companions = slices.Clone(c.Companions)
	for i, obj := range c.Companions {
		if obj != nil {
			c.Companions[i], _ = obj.DeepCopyObject().(client.Object)
		}
	}
	c.Init.Before, c.Init.Command, c.Init.Env = slices.Clone(c.Init.Before), slices.Clone(c.Init.Command), slices.Clone(c.Init.Env)
	c.Init.Checks, c.Init.SkipChecks = slices.Clone(c.Init.Checks), slices.Clone(c.Init.SkipChecks)
	return c
}

// setDefaults replaces each zero value of a valid Config by the default that it stands for.
func (c *Config) setDefaults() {
	c.Bootstrap.Prepare = nil
	c.Bootstrap.SSH.User = cmp.Or(c.Bootstrap.SSH.User, "gardener")
	c.Timeout = cmp.Or(c.Timeout, 10*time.Minute)
	c.HealthTimeout = cmp.Or(c.HealthTimeout, 5*time.Minute)
	c.Init.Timeout = cmp.Or(c.Init.Timeout, 30*time.Minute)
	c.Init.Kubeconfig = cmp.Or(c.Init.Kubeconfig, "/etc/kubernetes/admin.conf")
	c.Init.Command = c.Init.command()
	worker := c.Bootstrap.Worker
	for _, obj := range slices.Concat(c.Companions, c.resources()) {
		if clusterScoped(obj) {
			obj.SetNamespace("")
		} else {
			obj.SetNamespace(worker.Namespace)
		}
	}
	for _, ref := range c.credentials() {
		ref.Namespace = cmp.Or(ref.Namespace, worker.Namespace)
	}
}

// useGeneratedUserData points each pool without user data at the Secret that
// [Steps.DeployCompanions] generates.
func (c *Config) useGeneratedUserData() {
	worker := c.Bootstrap.Worker
	for i := range worker.Spec.Pools {
		if pool := &worker.Spec.Pools[i]; pool.UserDataSecretRef.Name == "" {
			pool.UserDataSecretRef.Name, pool.UserDataSecretRef.Key = userDataName, userDataKey
			// Extensions require a nodeAgentSecretName, though they use it only for the pool's
			// hash.
			pool.NodeAgentSecretName = cmp.Or(pool.NodeAgentSecretName, new(userDataName))
		}
	}
}

// resources returns the Infrastructure and the DNSRecord, as far as they are set.
func (c Config) resources() (all []client.Object) {
	if c.Infrastructure != nil {
		all = append(all, c.Infrastructure)
	}
	if c.DNSRecord != nil {
		all = append(all, c.DNSRecord)
	}
	return all
}

// credentials returns the references to Secrets that are set, by their object.
func (c Config) credentials() map[string]*corev1.SecretReference {
	refs := map[string]*corev1.SecretReference{await.Name(c.Bootstrap.Worker): &c.Bootstrap.Worker.Spec.SecretRef}
	if r := c.Infrastructure; r != nil {
		refs[await.Name(r)] = &r.Spec.SecretRef
	}
	if r := c.DNSRecord; r != nil {
		refs[await.Name(r)] = &r.Spec.SecretRef
	}
	maps.DeleteFunc(refs, func(_ string, ref *corev1.SecretReference) bool { return ref.Name == "" })
	return refs
}

func clusterScoped(obj client.Object) bool {
	switch obj.(type) {
	case *corev1.Namespace, *extensionsv1alpha1.Cluster:
		return true
	}
	return false
}

func isCompanion(obj client.Object) bool {
	switch obj.(type) {
	case *corev1.Secret, *corev1.ConfigMap:
		return true
	}
	return clusterScoped(obj)
}

// sameAs returns a test for objects of obj's kind and name.
func sameAs(obj client.Object) func(client.Object) bool {
	return func(other client.Object) bool {
		return isCompanion(other) && await.Kind(other) == await.Kind(obj) && other.GetName() == obj.GetName()
	}
}
