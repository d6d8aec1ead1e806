package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/utils/ptr"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/internal/manifest"
	"github.com/gardenboot/gardenboot/internal/shootcheck"
)

// planSummary says what up would make, and what plan cannot know about it.
type planSummary struct {
	Namespace  string            `json:"namespace"`
	Provider   string            `json:"provider"`
	Region     string            `json:"region"`
	Kubernetes string            `json:"kubernetes,omitempty"`
	Pools      []plannedPool     `json:"pools"`
	Bastion    bool              `json:"bastion"`
	Networks   map[string]string `json:"networks,omitempty"`
	DNSName    string            `json:"dnsName,omitempty"`
	// Backup is the provider that stores etcd's backups, or "none". It is empty without a Shoot.
	Backup     string         `json:"backup,omitempty"`
	Charts     []plannedChart `json:"charts,omitempty"`
	NotChecked []string       `json:"notChecked"`
}

type plannedPool struct {
	Name    string   `json:"name"`
	Minimum int32    `json:"minimum"`
	Maximum int32    `json:"maximum"`
	Type    string   `json:"type"`
	Image   string   `json:"image"`
	Zones   []string `json:"zones,omitempty"`
	// Later says that the new cluster makes these machines.
	Later bool `json:"later,omitempty"`
}

type plannedChart struct {
	Extension string `json:"extension"`
	// Ref is empty for a chart inside the manifest.
	Ref string `json:"ref,omitempty"`
}

// summarize describes c, which was loaded from dir.
func summarize(c handover.Config, dir fs.FS) (planSummary, error) {
	worker := c.Bootstrap.Worker
	s := planSummary{Namespace: worker.Namespace, Provider: worker.Spec.Type, Region: worker.Spec.Region, Bastion: c.Bootstrap.Bastion != nil}
	for _, pool := range worker.Spec.Pools {
		s.Pools = append(s.Pools, plannedPool{
			Name: pool.Name, Minimum: pool.Minimum, Maximum: pool.Maximum, Type: pool.MachineType,
			Image: pool.MachineImage.Name + " " + pool.MachineImage.Version, Zones: pool.Zones,
		})
	}
	if c.DNSRecord != nil {
		s.DNSName = c.DNSRecord.Spec.Name
	}
	for _, obj := range c.Companions {
		// The Cluster has the Shoot as Gardener's admission has completed it.
		var shoot gardencorev1beta1.Shoot
		if cluster, ok := obj.(*extensionsv1alpha1.Cluster); ok && !c.SkipMigration && json.Unmarshal(cluster.Spec.Shoot.Raw, &shoot) == nil {
			s.addShoot(shoot.Spec)
		}
	}
	objects, err := manifest.ReadConfigDir(dir)
	for _, e := range shootcheck.Extensions(objects) {
		s.Charts = append(s.Charts, plannedChart{e.Name, e.Chart})
	}
	s.NotChecked = notChecked(objects)
	return s, err
}

func (s *planSummary) addShoot(spec gardencorev1beta1.ShootSpec) {
	s.Kubernetes, s.Networks = spec.Kubernetes.Version, map[string]string{}
	networking := ptr.Deref(spec.Networking, gardencorev1beta1.Networking{})
	for name, cidr := range map[string]*string{"nodes": networking.Nodes, "pods": networking.Pods, "services": networking.Services} {
		if cidr != nil {
			s.Networks[name] = *cidr
		}
	}
	for _, pool := range spec.Provider.Workers {
		if pool.ControlPlane != nil {
			s.Backup = cmp.Or(ptr.Deref(pool.ControlPlane.Backup, gardencorev1beta1.Backup{}).Provider, "none")
		}
		if !slices.ContainsFunc(s.Pools, func(p plannedPool) bool { return p.Name == pool.Name }) {
			image := ptr.Deref(pool.Machine.Image, gardencorev1beta1.ShootMachineImage{})
			s.Pools = append(s.Pools, plannedPool{
				Name: pool.Name, Minimum: pool.Minimum, Maximum: pool.Maximum, Type: pool.Machine.Type,
				Image: image.Name + " " + ptr.Deref(image.Version, ""), Zones: pool.Zones, Later: true,
			})
		}
	}
}

func notChecked(objects []manifest.Manifest) []string {
	always := []string{
		"whether the cloud accepts the credentials, and has these zones, types and images, and enough quota",
		"whether the charts and container images can be pulled",
		"the bootstrap cluster, and whether the DNS name is in use; up checks both first",
	}
	if slices.ContainsFunc(objects, func(m manifest.Manifest) bool { _, ok := m.Object.(*extensionsv1alpha1.Worker); return ok }) {
		return append(always, "the provider configs and the credentials' keys, since the directory has a Worker of its own")
	}
	return slices.Concat(shootcheck.Check(objects).Doubts, always, []string{"the values in the provider configs, since the extension's own admission does not run"})
}

func (s planSummary) write(w io.Writer) {
	fmt.Fprintf(w, "up would make %s on %s, in the region %s.\n\n", s.Namespace, s.Provider, s.Region)
	fmt.Fprintln(w, "POOL\tMACHINES\tTYPE\tIMAGE\tZONES\tMADE BY")
	for _, pool := range s.Pools {
		count, maker := fmt.Sprint(pool.Minimum), "up"
		if pool.Maximum != pool.Minimum {
			count += fmt.Sprint(" to ", pool.Maximum)
		}
		if pool.Later {
			maker = "the new cluster"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", pool.Name, count, pool.Type, pool.Image, cmp.Or(strings.Join(pool.Zones, ", "), "-"), maker)
	}
	fmt.Fprintln(w)
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(w, "%s:\t%s\n", label, value)
		}
	}
	if s.Bastion {
		line("Bastion", "one more machine, with a public address")
	}
	line("Node network", s.Networks["nodes"])
	line("Pod network", s.Networks["pods"])
	line("Service network", s.Networks["services"])
	line("DNS name", s.DNSName)
	line("Kubernetes", s.Kubernetes)
	line("Backup of etcd", s.Backup)
	for _, chart := range s.Charts {
		line("Chart of "+chart.Extension, cmp.Or(chart.Ref, "in its manifest"))
	}
	fmt.Fprintf(w, "\nNot checked:\n  - %s\n", strings.Join(s.NotChecked, "\n  - "))
}
