package bootstrap

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/internal/cloud"
)

// deploymentLabel is the label by which a Machine names its MachineDeployment.
const deploymentLabel = "name"

func poolNames(w *extensionsv1alpha1.Worker) []string {
	var names []string
	for _, pool := range w.Spec.Pools {
		names = append(names, pool.Name)
	}
	return names
}

func chosenPools(w *extensionsv1alpha1.Worker, names []string) []extensionsv1alpha1.WorkerPool {
	return slices.DeleteFunc(slices.Clone(w.Spec.Pools), func(pool extensionsv1alpha1.WorkerPool) bool {
		return len(names) > 0 && !slices.Contains(names, pool.Name)
	})
}

// poolOf returns the name of m's pool, or "" if it cannot be found out. Gardener
// puts the pool's label on the MachineDeployment. The other places that we look in
// are for Machines that were made by hand.
func poolOf(m *machinev1alpha1.Machine, w *extensionsv1alpha1.Worker, deployments []machinev1alpha1.MachineDeployment) string {
	var labelled, named, only string
	for i := range deployments {
		if deployments[i].Name == m.Labels[deploymentLabel] {
			labelled = deployments[i].Labels[constants.LabelWorkerPool]
		}
	}
	if rest, ok := strings.CutPrefix(m.Labels[deploymentLabel], w.Namespace+"-"); ok {
		named, _ = cutZone(rest)
		if slices.Contains(poolNames(w), rest) {
			named = rest
		}
	}
	if len(w.Spec.Pools) == 1 {
		only = w.Spec.Pools[0].Name
	}
	return cmp.Or(labelled, m.Labels[constants.LabelWorkerPool], m.Spec.NodeTemplateSpec.Labels[constants.LabelWorkerPool], named, only)
}

// cutZone splits the "-z<number>" off a MachineDeployment's name. The number is
// zero if there is none.
func cutZone(deployment string) (string, int) {
	if at := strings.LastIndex(deployment, "-z"); at >= 0 {
		if number, err := strconv.Atoi(deployment[at+2:]); err == nil && number > 0 {
			return deployment[:at], number
		}
	}
	return deployment, 0
}

// zoneOf returns the value for the zone label of m's Node, or "" if it is not known.
func zoneOf(m *machinev1alpha1.Machine, w *extensionsv1alpha1.Worker, pool extensionsv1alpha1.WorkerPool) string {
	zone := cmp.Or(m.Spec.NodeTemplateSpec.Labels[corev1.LabelTopologyZone], zoneInPool(m, pool))
	if _, err := strconv.Atoi(zone); err == nil && cloud.Of(w.Spec.Type).Pools.NumberedZones {
		return strings.ToLower(w.Spec.Region) + "-" + zone
	}
	return zone
}

// zoneInPool returns the entry of the pool's zones that m was made for, or "".
func zoneInPool(m *machinev1alpha1.Machine, pool extensionsv1alpha1.WorkerPool) string {
	switch _, number := cutZone(m.Labels[deploymentLabel]); {
	case len(pool.Zones) == 1:
		return pool.Zones[0]
	case strings.HasPrefix(m.Spec.ProviderID, "aws:"):
		// The number in a MachineDeployment's name can point at the wrong zone once the
		// pool's zones were edited. On AWS we do not guess: the zone becomes part of the
		// Node's provider ID, which cannot be corrected later.
		return ""
	case slices.Contains(pool.Zones, strconv.Itoa(number)) && number > 0: // zones named by number
		return strconv.Itoa(number)
	case number > 0 && number <= len(pool.Zones):
		return pool.Zones[number-1]
	}
	return ""
}
