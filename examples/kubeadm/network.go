package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// podSubnet holds the addresses of all pods. kube-controller-manager gives each Node a part of it.
var podSubnet = netip.MustParsePrefix("10.244.0.0/16")

const cniConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "%s", "routes": [{"dst": "0.0.0.0/0"}]}}]}
`

// routesUnit sets the routes at each boot. Traffic that leaves the pods' subnet
// gets the machine's address, so that answers find their way back.
const routesUnit = `[Unit]
Wants=network-online.target
After=network-online.target
[Install]
WantedBy=multi-user.target
[Service]
Type=oneshot
Restart=on-failure
RestartSec=5
Environment="RULE=POSTROUTING -t nat -s %[1]s ! -d %[1]s -j MASQUERADE"
ExecStart=sh -c 'iptables -C $$RULE || iptables -A $$RULE'
`

// connectPods sets up the simplest pod network: each machine has a route to the
// pods of every other. A Node becomes Ready only once it has a network. To use
// Calico or Cilium, apply its manifests here instead.
func (in *installer) connectPods(ctx context.Context) error {
	machines := in.conn.Machines()
	ranges := map[string]netip.Prefix{} // by machine
	for _, m := range machines {
		var n corev1.Node
		if err := in.cluster.Get(ctx, client.ObjectKey{Name: node.Name(m)}, &n); err != nil {
			return err
		}
		pods, err := netip.ParsePrefix(n.Spec.PodCIDR)
		if err != nil {
			return fmt.Errorf("the Node %s has no range for its pods yet", n.Name)
		}
		ranges[m.Name] = pods
	}

	// Only the wait for the ranges is worth another attempt.
	return flow.Permanent(in.conn.Each(ctx, func(ctx context.Context, m bootstrap.Machine, host *sshtarget.Conn) error {
		unit := fmt.Sprintf(routesUnit, podSubnet)
		for _, other := range machines {
			if other.Name != m.Name {
				unit += fmt.Sprintf("ExecStart=ip route replace %s via %s\n", ranges[other.Name], internalIP(other))
			}
		}
		root := host.Sudo()
		if err := errors.Join(
			root.WriteFile(ctx, "/etc/systemd/system/pod-routes.service", strings.NewReader(unit), 0o644),
			root.WriteFile(ctx, "/etc/cni/net.d/10-pods.conflist", strings.NewReader(fmt.Sprintf(cniConfig, ranges[m.Name])), 0o644),
		); err != nil {
			return err
		}
		return root.Command("systemctl", "enable", "--now", "pod-routes").Run(ctx)
	}))
}
