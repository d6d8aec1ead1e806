package handover_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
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
