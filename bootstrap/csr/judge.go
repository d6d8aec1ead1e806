package csr

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// judge decides whether to approve one request. An error means that it could
// not decide.
func (a *approver) judge(ctx context.Context, object *certificatesv1.CertificateSigningRequest, known *passCache) (Decision, error) {
	r, fault := inspect(object.Spec)
	d := Decision{Request: object.Name, Signer: object.Spec.SignerName, Requester: object.Spec.Username, Node: r.node}
	pending := func(reason string) (Decision, error) {
		d.Reason = reason
		return d, nil
	}
	if fault != nil {
		return pending(fault.Error())
	}
	if err := known.listMachines(ctx, a.options); err != nil {
		return d, err
	}
	claimants := identity.Claimants(known.ids, r.node)
	switch {
	case len(claimants) == 0:
		return pending(fmt.Sprintf("no machine has %s as its Hostname or InternalDNS address yet", r.node))
	case len(claimants) > 1:
		return pending(fmt.Sprintf("the machines %s claim the node name %s", identity.Machines(claimants), r.node))
	}
	own := claimants[0]
	d.Machine = own.Machine

	if r.byToken && !a.options.AllowRejoin {
		switch err := await.Get(ctx, a.client, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.node}}); {
		case err == nil:
			return pending(fmt.Sprintf("a bootstrap token asks for Node %s, which exists; if the machine was reinstalled, allow it to rejoin or approve by hand", r.node))
		case !await.Absent(err):
			return d, err
		}
	}
	if reason := a.checkNames(ctx, r, own, known); reason != "" {
		return pending(reason)
	}
	d.Approved, d.Reason = true, r.summary(own)
	return d, nil
}

// checkNames says why a name or IP of r does not belong to the machine own alone.
// It returns "" if they all do.
func (a *approver) checkNames(ctx context.Context, r request, own identity.Identity, known *passCache) string {
	for _, name := range r.dnsNames {
		shown := "the name " + safetext.Word(name)
		if other := known.other(own, name); other != "" {
			return fmt.Sprintf("%s belongs to machine %s", shown, other)
		}
		if !slices.Contains(own.DNSNames, identity.Canonical(name)) {
			return fmt.Sprintf("%s is not an address of machine %s", shown, own.Machine)
		}
	}
	var unlisted []netip.Addr
	for _, ip := range r.ips {
		if other := known.other(own, ip.String()); other != "" {
			return fmt.Sprintf("the IP %s belongs to machine %s", ip, other)
		}
		if slices.Contains(own.IPs, ip) {
			continue
		}
		reason := fmt.Sprintf("the IP %s is not an address of machine %s", ip, own.Machine)
		switch networks := a.options.NodeNetworks; {
		case len(networks) == 0 && len(own.IPs) == 0:
			return reason + ", which reports none; give the node network to have its interfaces read"
		case len(networks) == 0:
			return reason
		case !slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(ip) }):
			return reason + ", and lies outside the node network"
		}
		unlisted = append(unlisted, ip)
	}
	// Read the interfaces last, so that a request that is wrong anyway runs no
	// command on the machines. The result is reused for the rest of this pass,
	// and by passes within interfacesLifetime.
	if len(unlisted) > 0 && !known.interfacesRead {
		known.interfacesRead = true
		if time.Since(a.interfaces.readAt) > interfacesLifetime {
			a.interfaces = readInterfaces(ctx, a.options.Connector)
		}
	}
	for _, ip := range unlisted {
		if reason := a.interfaces.check(ip, own.Machine, known.machines); reason != "" {
			return reason
		}
	}
	return ""
}

func (r request) summary(own identity.Identity) string {
	if !r.serving {
		return fmt.Sprintf("client certificate for node %s of machine %s", r.node, own.Machine)
	}
	var names []string
	for _, name := range r.dnsNames {
		names = append(names, safetext.Word(name))
	}
	for _, ip := range r.ips {
		if slices.Contains(own.IPs, ip) {
			names = append(names, ip.String())
		} else {
			names = append(names, ip.String()+" (read from its interfaces)")
		}
	}
	return fmt.Sprintf("serving certificate for node %s of machine %s: %s", r.node, own.Machine, strings.Join(names, ", "))
}
