package handover_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func shellTask(name, script string) handover.Task {
	return handover.Task{Name: name, Run: func(ctx context.Context, root *sshtarget.Conn) error { return root.Shell(script).Run(ctx) }}
}

type deploymentState struct {
	Replicas    int32
	MachineSets []machinev1alpha1.MachineSet
	Machines    []machinev1alpha1.Machine
}

// machineState unpacks a ShootState's machines, by MachineDeployment.
func machineState(state *gardencorev1beta1.ShootState) map[string]deploymentState {
	GinkgoHelper()
	var unpacked struct{ MachineDeployments map[string]deploymentState }
	for _, entry := range state.Spec.Gardener {
		if entry.Name == "machine-state" && entry.Type == "machine-state" {
			var packed struct{ State []byte }
			Expect(json.Unmarshal(entry.Data.Raw, &packed)).To(Succeed())
			reader, err := gzip.NewReader(bytes.NewReader(packed.State))
			Expect(err).NotTo(HaveOccurred())
			Expect(json.NewDecoder(reader).Decode(&unpacked)).To(Succeed())
		}
	}
	return unpacked.MachineDeployments
}

const (
	namespace = "shoot--garden--root"
	// brief is a timeout that a spec means to run into.
	brief = 500 * time.Millisecond
)

// world is a fake cluster, and the Config of testdata/manifests.
type world struct {
	*bootstraptest.Env
	config handover.Config
	ctx    context.Context
	// said holds the events and logs, and output what init printed.
	said, output *gbytes.Buffer
}

// newWorld holds a key pair, since generating one takes longer than a whole run.
func newWorld() *world {
	GinkgoHelper()
	w := newEmptyWorld()
	w.create(sample[corev1.Secret]("keypair-v1.yaml"))
	return w
}

func newEmptyWorld() *world {
	GinkgoHelper()
	return newEmptyWorldOn(bootstraptest.Local)
}

func newEmptyWorldOn(provider bootstraptest.Provider) *world {
	GinkgoHelper()
	c, err := handover.Load(os.DirFS("testdata/manifests"))
	Expect(err).NotTo(HaveOccurred())
	w := &world{Env: bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: provider, Bare: true}), said: gbytes.NewBuffer(), output: gbytes.NewBuffer()}
	worker := c.Bootstrap.Worker
	c.Bootstrap = w.Config
	c.Bootstrap.Worker, c.Init.Output = worker, w.output
	c.Bootstrap.Observer = func(e flow.Event) { fmt.Fprintln(w.said, e.Task, e.Status, e.Err) }
	c.KubeconfigFile = filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	w.config = c
	w.onInit(succeed)

	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	DeferCleanup(cancel)
	w.ctx = logr.NewContext(ctx, funcr.New(func(_, line string) { fmt.Fprintln(w.said, line) }, funcr.Options{Verbosity: 9}))
	return w
}

func succeed(_ context.Context, p *bootstraptest.Process) int {
	p.Machine.WriteFile("/etc/kubernetes/admin.conf", []byte(kubeconfig), 0o600)
	serveReadyCluster(p.Machine)
	fmt.Fprintln(p.Stdout, "founded")
	return 0
}

func (w *world) onInit(h bootstraptest.Handler) {
	w.Handle("/opt/bin/gardenadm init", h)
	w.Handle("own-init", h)
}

// useOwnInit names an init that is not gardenadm's, and so has none of its demands.
func (w *world) useOwnInit() { w.config.Init.Command = []string{"own-init"} }

// inits returns the machine of each start of init.
func (w *world) inits() (machines []string) {
	for _, command := range w.Commands() {
		if command.Job != "" {
			machines = append(machines, command.Machine)
		}
	}
	return machines
}

func (w *world) run() (*handover.Result, error) {
	GinkgoHelper()
	result, err := handover.Run(w.ctx, w.config)
	if err == nil {
		Expect(result.Connector.Close(w.ctx)).To(Succeed())
	}
	return result, err
}

func (w *world) finish() *handover.Result {
	GinkgoHelper()
	result, err := w.run()
	Expect(err).NotTo(HaveOccurred())
	return result
}

func (w *world) steps() *handover.Steps {
	GinkgoHelper()
	steps, err := handover.NewSteps(w.config)
	Expect(err).NotTo(HaveOccurred())
	return steps
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func (w *world) create(objects ...client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreAlreadyExists(w.Client.Create(w.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))).To(Succeed())
	for _, obj := range objects {
		Expect(w.Client.Create(w.ctx, obj)).To(Succeed())
	}
}

// stored returns the object of that name in the Worker's namespace.
func stored[T any, P interface {
	*T
	client.Object
}](w *world, name string) P {
	GinkgoHelper()
	obj := P(new(T))
	Expect(w.Client.Get(w.ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj)).To(Succeed())
	return obj
}

func sample[T any](file string) *T {
	GinkgoHelper()
	data, err := os.ReadFile(filepath.Join("testdata", file))
	Expect(err).NotTo(HaveOccurred())
	obj := new(T)
	Expect(yaml.UnmarshalStrict(data, obj)).To(Succeed())
	return obj
}

// onWrite calls before ahead of each write of the handover's. Its error is the write's.
func (w *world) onWrite(before func(client.Object) error) {
	try := func(obj client.Object, write func() error) error {
		if err := before(obj); err != nil {
			return err
		}
		return write()
	}
	w.config.Bootstrap.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, o ...client.CreateOption) error {
			return try(obj, func() error { return c.Create(ctx, obj, o...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, o ...client.UpdateOption) error {
			return try(obj, func() error { return c.Update(ctx, obj, o...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, p client.Patch, o ...client.PatchOption) error {
			return try(obj, func() error { return c.Patch(ctx, obj, p, o...) })
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, p client.Patch, o ...client.SubResourcePatchOption) error {
			return try(obj, func() error { return c.SubResource(name).Patch(ctx, obj, p, o...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, o ...client.DeleteOption) error {
			return try(obj, func() error { return c.Delete(ctx, obj, o...) })
		},
	})
}

func (w *world) forbidWrites() {
	w.onWrite(func(obj client.Object) error { return fmt.Errorf("unexpected write of %T %s", obj, obj.GetName()) })
}
