package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/flow"
)

// installer holds the settings, and the state that the steps share.
type installer struct {
	controlPlane   string // a machine's name
	template       string // of kubeadm's configuration
	kubeconfigFile string

	conn    *bootstrap.Connector
	api     *rest.Config // reaches the new cluster through SSH
	cluster client.Client
}

// install runs the steps, and shows them on out. Each is safe to repeat.
func (in *installer) install(ctx context.Context, config bootstrap.Config, out io.Writer) error {
	if err := in.checkInventory(config.Static); err != nil {
		return err
	}
	g := flow.New("install")
	conn, loggedIn := bootstrap.AddTo(g, config)
	defer func() { _ = conn.Disconnect() }() // without a Bastion it cannot fail
	in.conn = conn

	add := func(task flow.Task, after ...flow.ID) flow.ID {
		task.After = after
		return g.Add(task)
	}
	cluster := func(context.Context) (client.Client, error) { return in.cluster, nil }

	founded := add(flow.Task{Name: "Run kubeadm init", Run: in.initControlPlane, Timeout: kubeadmTimeout}, loggedIn)
	fetched := add(flow.Task{Name: "Fetch kubeconfig", Run: in.fetchKubeconfig}, founded)
	joined := add(flow.Task{Name: "Run kubeadm join", Run: in.joinOthers, Timeout: kubeadmTimeout}, fetched)
	// No cloud controller knows these machines, so we do its work, from the inventory.
	initialized := add(node.Task(cluster, conn.Machines), joined)
	approved := add(csr.Task(cluster, csr.Options{Connector: conn}), joined)
	connected := add(flow.Task{
		Name: "Connect the pod networks", Run: in.connectPods,
		Timeout: 5 * time.Minute, Retry: flow.Retry{Attempts: -1, Delay: time.Second},
	}, initialized)
	add(flow.Task{Name: "Wait until the Nodes are Ready", Run: in.waitUntilHealthy}, connected, approved)

	if _, err := g.Run(ctx, flow.Options{Observer: flow.Progress(out)}); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe cluster is ready. To use it: kubectl --kubeconfig %s get nodes\n", in.kubeconfigFile)
	return nil
}

// checkInventory finds what would otherwise fail only after kubeadm has run.
func (in *installer) checkInventory(machines []bootstrap.Machine) (err error) {
	if !slices.ContainsFunc(machines, in.isControlPlane) {
		err = fmt.Errorf("--control-plane: the inventory has no machine %q", in.controlPlane)
	}
	for _, m := range machines {
		if ip := internalIP(m); m.ProviderID == "" || !ip.IsValid() || podSubnet.Contains(ip) {
			err = errors.Join(err, fmt.Errorf("machine %s needs a providerID, and an IPv4 InternalIP outside the pods' %s", m.Name, podSubnet))
		}
	}
	return err
}

func (in *installer) controlPlaneMachine() bootstrap.Machine {
	machines := in.conn.Machines()
	return machines[slices.IndexFunc(machines, in.isControlPlane)]
}

func (in *installer) isControlPlane(m bootstrap.Machine) bool { return m.Name == in.controlPlane }

func internalIP(m bootstrap.Machine) netip.Addr {
	for _, a := range m.Addresses {
		if ip, _ := netip.ParseAddr(a.Address); a.Type == corev1.NodeInternalIP && ip.Is4() {
			return ip
		}
	}
	return netip.Addr{}
}

// fetchKubeconfig saves the administrator's kubeconfig, and makes the client for the next steps.
func (in *installer) fetchKubeconfig(ctx context.Context) error {
	host, err := in.conn.Connect(ctx, in.controlPlane)
	if err != nil {
		return err
	}
	kubeconfig, err := host.Sudo().ReadFile(ctx, "/etc/kubernetes/admin.conf")
	if err != nil {
		return err
	}
	// This comes first, since it refuses a kubeconfig that would run a program on our computer.
	if in.api, err = in.conn.RESTConfig(ctx, in.controlPlane, kubeconfig); err != nil {
		return err
	}
	if in.cluster, err = client.NewWithWatch(in.api, client.Options{}); err != nil {
		return err
	}
	return writePrivate(in.kubeconfigFile, kubeconfig)
}

// writePrivate replaces a file with one that only we can read. os.WriteFile would
// keep the mode of an existing file.
func writePrivate(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".kubeconfig")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (in *installer) waitUntilHealthy(ctx context.Context) error {
	m := in.controlPlaneMachine()
	host, err := in.conn.Connect(ctx, m.Name)
	if err != nil {
		return err
	}
	return health.Look(ctx, m, host, health.Options{Wait: 10 * time.Minute}).Err()
}
