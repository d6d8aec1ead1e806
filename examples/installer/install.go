package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"regexp"
	"sync"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	manifestsDir  = "/var/lib/installer/manifests"
	kubeadmConfig = "kubeadm.yaml"
)

// installer holds the state that the steps share.
type installer struct {
	conn      *bootstrap.Connector
	manifests fs.FS
	systems   sync.Map // what uname said, by machine
	version   string
}

// install runs the steps, and shows them on out. Each is safe to repeat, so
// after a failure or a kill the remedy is to run it again.
func install(ctx context.Context, config bootstrap.Config, manifests fs.FS, out io.Writer) error {
	g := flow.New("install")

	// These tasks deploy the Worker, open the Bastion and log in to the machines.
	// If any task of the graph fails, or ctx ends, they remove the Bastion again.
	conn, loggedIn := bootstrap.AddTo(g, config)

	// Ours follow. A task starts as soon as those in After have ended.
	in := &installer{conn: conn, manifests: manifests}
	step := func(name string, run func(context.Context) error, after ...flow.ID) flow.ID {
		return g.Add(flow.Task{Name: name, Run: run, After: after})
	}
	copied := step("Copy manifests to all machines", in.copyManifests, loggedIn)
	asked := step("Run uname on all machines", in.askSystems, loggedIn)
	started := step("Start etcd and kube-apiserver", in.startControlPlane, copied)
	answered := g.Add(flow.Task{
		Name: "Ask the API server for its version", Run: in.askVersion, After: []flow.ID{started},
		Timeout: 2 * time.Minute, Retry: flow.Retry{Attempts: -1, Delay: 200 * time.Millisecond, MaxDelay: 500 * time.Millisecond},
	})
	join := &joiner{installer: in, machines: config.Static} // see join.go
	// Ctrl-C must not interrupt this last step: a Bastion that is left behind
	// costs money.
	removeBastion := func(ctx context.Context) error { return conn.Close(context.WithoutCancel(ctx)) }
	step("Remove Bastion", removeBastion, append(join.addTo(g, answered), asked, answered)...)

	if _, err := g.Run(ctx, flow.Options{Observer: flow.Progress(out)}); err != nil {
		return err
	}
	fmt.Fprintln(out)
	for _, m := range conn.Machines() {
		system, _ := in.systems.Load(m.Name)
		fmt.Fprintf(out, "%s runs %s", m.Name, system)
	}
	fmt.Fprintf(out, "The API server on %s answered through the tunnel: Kubernetes %s\n", in.first(), in.version)
	join.report(out)
	return nil
}

// first returns the machine that runs the control plane. A rerun picks the same
// one.
func (in *installer) first() string { return in.conn.Machines()[0].Name }

// copyManifests works on all machines at once. Sync sends only what differs.
func (in *installer) copyManifests(ctx context.Context) error {
	return in.conn.Each(ctx, func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
		_, err := host.Sudo().Sync(ctx, in.manifests, manifestsDir, sshtarget.SyncOptions{Delete: true})
		return err
	})
}

func (in *installer) askSystems(ctx context.Context) error {
	return in.conn.Each(ctx, func(ctx context.Context, m bootstrap.Machine, host *sshtarget.Conn) error {
		system, err := host.Command("uname", "-s", "-m").Output(ctx)
		in.systems.Store(m.Name, system)
		return err
	})
}

func (in *installer) startControlPlane(ctx context.Context) error {
	host, err := in.conn.Connect(ctx, in.first())
	if err != nil {
		return err
	}
	root := host.Sudo()

	flow.Status(ctx, "making certificates")
	for _, phase := range [][2]string{{"certs", "all"}, {"kubeconfig", "super-admin"}} {
		if err := root.Command("kubeadm", "init", "phase", phase[0], phase[1], "--config", manifestsDir+"/"+kubeadmConfig).Run(ctx); err != nil {
			return err
		}
	}

	// A detached command outlives the SSH connection and this program, and its name makes
	// sure that it starts only once. A real installer would write systemd units.
	for _, server := range servers {
		if _, err := root.Command("sh", manifestsDir+"/"+server+".sh").Detach(ctx, server); err != nil {
			return err
		}
	}
	return nil
}

// servers names the jobs, and the scripts among the manifests that they run.
var servers = []string{"etcd", "kube-apiserver"}

// askVersion is retried while the server starts. Its port need not be open in
// any firewall: the client's connections go through SSH.
func (in *installer) askVersion(ctx context.Context) error {
	host, err := in.conn.Connect(ctx, in.first())
	if err != nil {
		return err
	}
	root := host.Sudo()
	for _, server := range servers {
		job := root.Job(server)
		if status, err := job.Status(ctx); err != nil {
			return err
		} else if status.State != sshtarget.JobRunning {
			// job.Wait returns the server's exit code and the end of its output.
			// job.Remove lets a rerun start it again.
			return flow.Permanent(errors.Join(fmt.Errorf("%s has stopped", server), job.Wait(ctx), job.Remove(ctx)))
		}
	}

	config, err := in.restConfig(ctx)
	if err != nil {
		return err
	}
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	// The server answers /version before it is ready and has created kube-system,
	// which the next steps need.
	for _, path := range []string{"/readyz", "/api/v1/namespaces/kube-system"} {
		if err := get(ctx, api.RESTClient(), path); err != nil {
			return fmt.Errorf("get %s: %w", path, err)
		}
	}
	info, err := api.ServerVersionWithContext(ctx)
	if err != nil {
		return err
	}
	in.version = info.GitVersion
	return nil
}

// failedCheck finds the first of the checks in /readyz that has not passed.
var failedCheck = regexp.MustCompile(`\[-\](\S+)`)

// get requests path, and returns a short error if that fails. client-go's own
// error quotes the URL or the whole response.
func get(ctx context.Context, api rest.Interface, path string) error {
	var code int
	body, err := api.Get().AbsPath(path).Do(ctx).StatusCode(&code).Raw()
	if unanswered, ok := errors.AsType[*url.Error](err); ok {
		return unanswered.Err
	}
	if err == nil || code == 0 {
		return err
	}
	if check := failedCheck.FindSubmatch(body); check != nil {
		return fmt.Errorf("%s is not ready", check[1])
	}
	return fmt.Errorf("status %d", code)
}

// restConfig reaches the new cluster as its administrator.
func (in *installer) restConfig(ctx context.Context) (*rest.Config, error) {
	host, err := in.conn.Connect(ctx, in.first())
	if err != nil {
		return nil, err
	}
	kubeconfig, err := host.Sudo().ReadFile(ctx, "/etc/kubernetes/super-admin.conf")
	if err != nil {
		return nil, err
	}
	return in.conn.RESTConfig(ctx, in.first(), kubeconfig)
}
