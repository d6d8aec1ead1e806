package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

// installerEnv makes the test binary an installer, and holds its job.
const installerEnv = "GARDENBOOT_E2E_INSTALLER"

type installerJob struct {
	Kubeconfig string
	Worker     *extensionsv1alpha1.Worker
	Key        []byte
	Ingress    netip.Prefix
	// KillAt is a task that starts, a write that was made, or "Connected".
	KillAt string
}

func installerMain(encoded string) int {
	log.SetLogger(logr.Discard())
	var job installerJob
	err := json.Unmarshal([]byte(encoded), &job)
	if err == nil {
		err = job.install(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// reached sends this process SIGKILL, which from outside could not be timed to the step.
func (j installerJob) reached(step string, err error) error {
	if step == j.KillAt && err == nil {
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		select {}
	}
	return err
}

func (j installerJob) install(ctx context.Context) error {
	c, err := clientFor(j.Kubeconfig)
	if err != nil {
		return err
	}
	key, err := sshtarget.ParseKey(j.Key, nil)
	if err != nil {
		return err
	}
	conn, err := bootstrap.Run(ctx, bootstrap.Config{
		Worker: j.Worker, Bastion: &bastion.Options{Ingress: []netip.Prefix{j.Ingress}}, SSH: sshtarget.Config{Signers: []ssh.Signer{key}},
		Client: interceptor.NewClient(c, interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
				return j.reached("create "+await.Name(obj), c.Create(ctx, obj, opts...))
			},
			Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
				return j.reached("delete "+await.Name(obj), c.Delete(ctx, obj, opts...))
			},
		}),
		Observer: func(e flow.Event) {
			if e.Kind == flow.TaskStarted {
				_ = j.reached(e.Task, nil)
			}
		},
	})
	if j.reached("Connected", err) != nil {
		return err
	}
	return errors.Join(conn.Each(ctx, func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
		return host.Sudo().Shell("echo done >/var/lib/installed").Run(ctx)
	}), conn.Close(ctx))
}

func clientFor(kubeconfig string) (client.WithWatch, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := bootstrap.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme})
}

var _ = Describe("An installer process", onLandscape, func() {
	together.It("that is killed at each step and run again makes nothing twice", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{}, landscape.Pool{Name: "cp", Machines: 2})
		install := func(killAt string) error {
			job, err := json.Marshal(installerJob{Kubeconfig: s.Kubeconfig, Worker: s.config.Worker, Key: s.PrivateKey, Ingress: s.Ingress, KillAt: killAt})
			Expect(err).NotTo(HaveOccurred())
			self, err := os.Executable()
			Expect(err).NotTo(HaveOccurred())
			cmd := exec.CommandContext(ctx, self)
			cmd.Env, cmd.Stderr = append(os.Environ(), installerEnv+"="+string(job)), GinkgoWriter
			return cmd.Run()
		}
		hostKeys := &corev1.Secret{ObjectMeta: s.meta("gardenboot-host-keys")}
		made, objects := map[string]types.UID{}, []client.Object{s.worker(), s.bastionKeys(), s.bastion(), hostKeys}

		for _, step := range []string{
			"Preflight", "Deploy Worker", "create " + await.Name(s.worker()),
			"create " + await.Name(s.bastionKeys()), "create " + await.Name(s.bastion()),
			"Wait for Worker", "Deploy Bastion", "Log in to bastion", "Wait for machines",
			"Log in to machines", "create " + await.Name(hostKeys), "Connected",
		} {
			By("killing it at: " + step)
			Expect(install(step)).To(MatchError("signal: killed"))
			for _, obj := range objects {
				err := get(ctx, obj)
				if uid, seen := made[await.Name(obj)]; seen {
					Expect(err).NotTo(HaveOccurred())
					Expect(obj.GetUID()).To(Equal(uid))
				} else if err == nil {
					made[await.Name(obj)] = obj.GetUID()
				}
			}
		}
		Expect(made).To(HaveLen(len(objects)))

		By("killing it while it cleans up")
		Expect(install("delete " + await.Name(s.bastion()))).To(MatchError("signal: killed"))
		Expect(s.Cloud.Created()).To(Equal(cloud.Counts{Machines: 2, Bastions: 1}))

		By("letting it finish, which takes a new bastion")
		Expect(install("")).To(Succeed())
		s.expectNoBastion(ctx)
		Expect(s.Cloud.Created()).To(Equal(cloud.Counts{Machines: 2, Bastions: 2}))
		machines, err := bootstrap.WaitMachines(ctx, s.config)
		Expect(err).NotTo(HaveOccurred())
		for _, m := range machines {
			Expect(s.Cloud.Machine(m.Name).Host.ReadFile("/var/lib/installed")).To(BeEquivalentTo("done\n"))
		}
		worker := s.worker()
		Expect(get(ctx, worker)).To(Succeed())
		Expect(worker.Generation).To(BeEquivalentTo(1))
	})
})
