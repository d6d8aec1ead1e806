package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig/nodeinit"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/interop/lab"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

const (
	manifests      = 20
	jobRounds      = 5 // each takes about a minute
	gardenadmImage = "registry.invalid/gardenadm:" + shoot.GardenerVersion
)

// job goes from no Worker to a started init, on upstream's provider-local. The
// DNSRecord and the migration are left out on both sides.
type job struct {
	*lab.Lab
	proxy      *faultproxy.Proxy
	config     bootstrap.Config
	privateKey []byte
	manifests  *payload
	remove     step // hangs up, and deletes the Bastion of the latest run
	// How long our latest run took to log in to the machine, and from there to its end.
	login, afterLogin time.Duration
}

func (b *bench) wholeJob(ctx context.Context) (err error) {
	r := newRow("The whole job on provider-local", far)
	if b.quick || !b.only.MatchString(r.title()) {
		return nil
	}
	j := &job{proxy: faultproxy.New(nil)}
	defer j.proxy.Close()
	j.proxy.SetRoundTrip(far)
	if j.Lab, err = lab.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	if err := j.prepare(ctx); err != nil {
		return fmt.Errorf("prepare the lab: %w", err)
	}

	var ourProvider, theirProvider []time.Duration
	r.maxRounds = jobRounds
	if err := b.race(ctx, r, j.contender(ours, j.ours, &ourProvider), j.contender(gardener, j.gardener, &theirProvider)); err != nil {
		return err
	}
	r.mustBeat(2, gardener)
	var own []float64
	for i, total := range r.Results[0].Seconds {
		own = append(own, total-ourProvider[i].Seconds())
	}
	r.Verdicts = append(r.Verdicts, verdict{fmt.Sprintf("at most 0.5 s of it ours (%.2f s)", median(own)), median(own) <= 0.5})
	r.Notes = append(r.Notes, fmt.Sprintf("our last run took %d ms to log in, and %d ms from there", j.login.Milliseconds(), j.afterLogin.Milliseconds()))
	r.add("the provider alone, in our runs", ourProvider, median)
	if len(theirProvider) > 0 {
		r.add("in Gardener's runs", theirProvider, median)
	}
	return nil
}

// prepare does all that comes before the Worker.
func (j *job) prepare(ctx context.Context) error {
	config, err := shoot.Load(ctx, os.DirFS(j.ConfigDir))
	if err != nil {
		return err
	}
	config.RESTConfig, config.Handover.Bootstrap.Client = j.Config, j.Client
	config.Handover.Bootstrap.Bastion = &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix(j.Ingress)}, Via: j.proxy}
	j.config = config.Handover.Bootstrap
	preparing, stop := context.WithCancel(ctx)
	defer stop()
	config.Handover.Bootstrap.Observer = func(e flow.Event) {
		if e.Task == "Deploy Worker" {
			stop()
		}
	}
	if _, err := shoot.Run(preparing, config); !errors.Is(err, context.Canceled) {
		return errors.Join(errors.New("it did not stop ahead of the Worker"), err)
	}

	worker := j.config.Worker
	var userData extensionsv1alpha1.OperatingSystemConfig
	if err := j.Client.Get(ctx, client.ObjectKey{Namespace: worker.Namespace, Name: "gardenadm-control-plane"}, &userData); err != nil {
		return err
	}
	if j.privateKey, err = handover.SSHKey(ctx, j.Client, worker.Namespace); err != nil {
		return err
	}
	key, err := sshtarget.ParseKey(j.privateKey, nil)
	if err != nil {
		return err
	}
	j.config.SSH.Signers, worker.Spec.SSHPublicKey = []ssh.Signer{key}, ssh.MarshalAuthorizedKey(key.PublicKey())
	worker.Spec.Pools[0].UserDataSecretRef.Name = userData.Status.CloudConfig.SecretRef.Name
	if j.manifests, err = (&site{dir: j.Dir}).newPayload(manifests, fileSize); err != nil {
		return err
	}
	// The first Worker would also wait for machine-controller-manager to start.
	return inOrder(j.ours, j.verify, j.clear)(ctx)
}

// contender adds to provider how long the Worker or the Bastion took in each
// run, whichever is longer, from its creation to its status.
func (j *job) contender(name string, run step, provider *[]time.Duration) contender {
	var worker, bastion func() (reconciled, error)
	return contender{
		name: name,
		prepare: func(ctx context.Context) error {
			worker = watchStatus(ctx, j.Client, &extensionsv1alpha1.WorkerList{}, j.config.Worker.Namespace)
			bastion = watchStatus(ctx, j.Client, &extensionsv1alpha1.BastionList{}, j.config.Worker.Namespace)
			return nil
		},
		run: run,
		tidy: inOrder(func(context.Context) error {
			w, workerErr := worker()
			b, bastionErr := bastion()
			*provider = append(*provider, max(w.succeeded.Sub(w.created), b.succeeded.Sub(b.created)))
			return errors.Join(workerErr, bastionErr)
		}, j.verify, j.clear),
	}
}

// ours has every default, the flush too.
func (j *job) ours(ctx context.Context) error {
	config := j.config
	config.Observer = func(e flow.Event) {
		if e.Kind == flow.TaskEnded && e.Task == "Log in to machines" {
			j.login = e.Elapsed
		}
	}
	conn, err := bootstrap.Run(ctx, config)
	if err != nil {
		return err
	}
	defer func(loggedIn time.Time) { j.afterLogin = time.Since(loggedIn) }(time.Now())
	j.remove = conn.Close
	host, err := conn.Connect(ctx, conn.Machines()[0].Name)
	if err != nil {
		return err
	}
	root := host.Sudo()
	if _, err := root.Sync(ctx, os.DirFS(j.manifests.dir), handover.ManifestsDir, sshtarget.SyncOptions{Delete: true}); err != nil {
		return err
	}
	if err := root.Command(nodeinit.GardenadmPathDownloadScript, gardenadmImage).Run(ctx); err != nil {
		return err
	}
	_, err = root.Command(nodeinit.GardenadmBinaryPath, "init", "-d", handover.ManifestsDir).Detach(ctx, "init")
	return err
}

// verify looks at the machine from outside SSH.
func (j *job) verify(ctx context.Context) error {
	var pods corev1.PodList
	if err := j.Client.List(ctx, &pods, client.MatchingLabels{"app": "machine"}); err != nil || len(pods.Items) != 1 {
		return errors.Join(fmt.Errorf("found %d machines", len(pods.Items)), err)
	}
	host := j.Host(client.ObjectKeyFromObject(&pods.Items[0]))
	if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Second, true, func(context.Context) (bool, error) {
		runs, err := landscape.InitRunsOn(host)
		return runs == 1, err
	}); err != nil {
		return fmt.Errorf("init has not started once: %w", err)
	}
	return (&site{machines: []*sandbox.Host{host}}).verify(j.manifests, handover.ManifestsDir)(ctx)
}

func (j *job) clear(ctx context.Context) error {
	worker, err := bootstrap.NewWorker(j.config)
	if err != nil {
		return err
	}
	return inOrder(worker.Destroy, j.remove, worker.WaitCleanup)(ctx)
}
