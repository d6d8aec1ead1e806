package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/shootcluster"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

const (
	selfManagedName = "metal-1"
	tokenFile       = "/etc/kubernetes/bootstrap-kubelet.conf"
	// signingTime is how long the stand-in may go on after the program has ended.
	signingTime = 20 * time.Second

	inventoryTemplate = `version: 1
machines:
  - name: %s
    addresses:
      - {type: InternalIP, address: %s}
    providerID: metal://1
    region: local
    zone: rack-1
    instanceType: bare-metal
    hostKey: %s`
)

// selfManaged is a host behind the bastion that no Machine stands for. In place
// of its kubelet, a stand-in joins the cluster that the host is invited to.
type selfManaged struct {
	shoot *landscape.Shoot
	host  *sandbox.Host

	stop context.CancelFunc
	done chan struct{}
	said []string // by the stand-in; read it after done
	err  error
}

// startSelfManaged starts the host and the stand-in, and writes the inventory.
// The caller calls finish.
func startSelfManaged(ctx context.Context, shoot *landscape.Shoot, inventory string) (*selfManaged, error) {
	host, _, err := shoot.AddHost(ctx, sandbox.HostOptions{Name: selfManagedName})
	if err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, inventoryTemplate, host.Name, host.Addresses[0].IPv4, ssh.MarshalAuthorizedKey(host.HostKeys[0]))
	if err := os.WriteFile(inventory, text, 0o600); err != nil {
		return nil, err
	}
	s := &selfManaged{shoot: shoot, host: host, done: make(chan struct{})}
	ctx, s.stop = context.WithCancel(ctx)
	go func() {
		defer close(s.done)
		s.err = s.join(ctx)
	}()
	return s, nil
}

func (s *selfManaged) join(ctx context.Context) error {
	var kubeconfig []byte
	if err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		kubeconfig, _ = s.host.ReadFile(tokenFile) // missing, until the host is invited
		return len(kubeconfig) > 0, nil
	}); err != nil {
		return err
	}
	token, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return fmt.Errorf("read %s: %w", tokenFile, err)
	}
	token.Dial = s.dialAPIServer
	standIn := shootcluster.KubeletStandIn{Token: token, Node: s.host.Name, Say: func(line string) { s.said = append(s.said, line) }}
	_, err = standIn.Join(ctx)
	return err
}

// dialAPIServer takes the place of a DNS record and a load balancer: it reaches
// the machine that listens on the port.
func (s *selfManaged) dialAPIServer(ctx context.Context, network, addr string) (net.Conn, error) {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	var machines machinev1alpha1.MachineList
	if err := s.shoot.Client.List(ctx, &machines, client.InNamespace(s.shoot.Namespace)); err != nil {
		return nil, err
	}
	for _, m := range machines.Items {
		if vm := s.shoot.Cloud.Machine(m.Name); vm != nil {
			if conn, err := vm.Host.DialContext(ctx, network, net.JoinHostPort("127.0.0.1", port)); err == nil {
				return conn, nil
			}
		}
	}
	return nil, fmt.Errorf("no machine listens on port %s", port)
}

// finish ends the stand-in and prints what it did; earlier, that would have cut
// into the program's progress display. After a program that has invited the host
// and succeeded, it is an error if the stand-in does not get its certificates.
func (s *selfManaged) finish(succeeded bool) error {
	_, uninvited := s.host.ReadFile(tokenFile)
	expected := succeeded && uninvited == nil
	if expected {
		select {
		case <-s.done:
		case <-time.After(signingTime):
		}
	}
	s.stop()
	<-s.done
	if len(s.said) > 0 {
		fmt.Fprintf(os.Stderr, "\nlandscape: no kubelet runs on %s; a stand-in for it\n", s.host.Name)
	}
	for _, line := range s.said {
		fmt.Fprintln(os.Stderr, "  "+line)
	}
	if expected && s.err != nil {
		return errors.New("the kubelet's stand-in has not joined: " + s.err.Error()) // not wrapped: our own stop is no Ctrl-C
	}
	return nil
}
