package csr

import (
	"context"
	"fmt"
	"net/netip"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// Options says which machines there are. It needs Machines or Connector.
type Options struct {
	// Machines returns all machines of the cluster, as [bootstrap.ListMachines]
	// does. It is called again every few seconds while a request is pending. So
	// if a request arrives before its machine has addresses, it is approved once
	// they appear. Nil: the machines of Connector.
	Machines func(context.Context) ([]bootstrap.Machine, error)

	// Connector holds the logins to the machines. Nil: there are none.
	Connector *bootstrap.Connector

	// NodeNetworks is for clouds whose Machines report no IPs. If it is set, the
	// IPs on each machine's network interfaces are read through Connector. Such
	// an IP is accepted if it lies in one of these ranges and no other machine
	// has it, so Connector must reach every machine. Empty: no machine is asked.
	//
	// Root on a machine can add any IP to an interface, and so get a certificate
	// for any IP in these ranges that no other machine has. Keep load balancers
	// and other hosts out of them.
	NodeNetworks []netip.Prefix

	// AllowRejoin lets a bootstrap token get the client certificate of a Node
	// that exists, as after a reinstall. False: such a request stays pending,
	// since any holder of a token could take over a running node with it.
	AllowRejoin bool

	// Observer receives each approval, and each pending request when it is first
	// seen and when its reason changes, one at a time. Nil: they are only logged.
	Observer func(Decision)
}

func (o Options) validate(c client.Client) error {
	var wrong errs.Problems
	wrong.Require(c != nil, "the client is nil")
	wrong.Require(o.Machines != nil || o.Connector != nil, "csr.Options needs Machines or Connector")
	wrong.Require(len(o.NodeNetworks) == 0 || o.Connector != nil, "csr.Options.NodeNetworks needs a Connector to read the interfaces through")
	for i, network := range o.NodeNetworks {
		wrong.Require(network.IsValid(), "csr.Options.NodeNetworks[%d] is no valid range", i)
	}
	return wrong.Err(nil)
}

func (o Options) machines(ctx context.Context) ([]bootstrap.Machine, error) {
	if o.Machines == nil {
		if machines := o.Connector.Machines(); len(machines) > 0 {
			return machines, nil
		}
		return nil, bootstrap.ErrNotReady
	}
	machines, err := o.Machines(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the machines: %w", err)
	}
	return machines, nil
}

// Decision says what became of one request.
type Decision struct {
	// Request is the name of the CertificateSigningRequest.
	Request string `json:"request"`
	// Signer and Requester are its spec.signerName and spec.username.
	Signer    string `json:"signer"`
	Requester string `json:"requester"`
	// Node is the name that it asks for, and Machine the one machine that has
	// that name. Each is empty if the checks ended before it was known.
	Node    string `json:"node,omitempty"`
	Machine string `json:"machine,omitempty"`
	// Approved is false if the request stays pending.
	Approved bool `json:"approved"`
	// Reason says why, in one line that is safe to print.
	Reason string `json:"reason"`
}

// String returns one line for people to read.
func (d Decision) String() string {
	verdict := "stays pending"
	if d.Approved {
		verdict = "is approved"
	}
	return fmt.Sprintf("request %s %s: %s", safetext.Word(d.Request), verdict, d.Reason)
}
