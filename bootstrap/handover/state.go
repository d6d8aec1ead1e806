package handover

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// ShootState collects what gardenadm init restores: the Secrets labelled
// persist=true, the machines, and the state of the extension resources with the
// objects that they refer to. It is named like the Cluster's Shoot. It holds
// secrets, and is complete only after [Steps.Migrate]. Nothing is written.
func (s *Steps) ShootState(ctx context.Context) (*gardencorev1beta1.ShootState, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	state := &gardencorev1beta1.ShootState{TypeMeta: metav1.TypeMeta{APIVersion: gardencorev1beta1.SchemeGroupVersion.String(), Kind: "ShootState"}}
	for _, collect := range []func(context.Context, *gardencorev1beta1.ShootState) error{
		s.collectName, s.collectSecrets, s.collectMachines, s.collectExtensions,
	} {
		if err := collect(ctx, state); err != nil {
			return nil, fmt.Errorf("collect the ShootState: %w", err)
		}
	}
	return state, nil
}

func (s *Steps) collectName(ctx context.Context, state *gardencorev1beta1.ShootState) error {
	cluster := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
	if err := s.get(ctx, cluster); err != nil {
		return err
	}
	shoot, err := shootIn(cluster)
	if err != nil {
		return err
	}
	state.Name, state.Namespace = cmp.Or(shoot.Name, s.config.Bootstrap.Worker.Name), shoot.Namespace
	return nil
}

func (s *Steps) collectSecrets(ctx context.Context, state *gardencorev1beta1.ShootState) error {
	var secrets corev1.SecretList
	if err := s.list(ctx, &secrets, client.MatchingLabels{labelPersist: "true"}); err != nil {
		return err
	}
	// Without its key pair, init would make another and lock us out.
	pair, err := findKeyPair(ctx, s.client, s.namespace)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	} else if err == nil && pair.Labels["managed-by"] != "secrets-manager" {
		if err := markAsShootKey(pair); err != nil {
			return err
		}
		secrets.Items = append(slices.DeleteFunc(secrets.Items, func(s corev1.Secret) bool { return s.Name == pair.Name }), *pair)
	}
	for _, secret := range secrets.Items {
		data, err := json.Marshal(struct {
			Data      map[string][]byte `json:"data"`
			Immutable *bool             `json:"immutable,omitempty"`
			Type      corev1.SecretType `json:"type,omitempty"`
		}{secret.Data, secret.Immutable, secret.Type})
		if err != nil {
			return err
		}
		state.Spec.Gardener = append(state.Spec.Gardener, gardencorev1beta1.GardenerResourceData{
			Name: secret.Name, Type: constants.DataTypeSecret, Labels: secret.Labels, Data: runtime.RawExtension{Raw: data},
		})
	}
	return nil
}

// deploymentState is what Gardener keeps of a MachineDeployment.
type deploymentState struct {
	Replicas    int32                        `json:"replicas,omitempty"`
	MachineSets []machinev1alpha1.MachineSet `json:"machineSets,omitempty"`
	Machines    []machinev1alpha1.Machine    `json:"machines,omitempty"`
}

func (s *Steps) collectMachines(ctx context.Context, state *gardencorev1beta1.ShootState) error {
	var (
		deployments machinev1alpha1.MachineDeploymentList
		sets        machinev1alpha1.MachineSetList
		machines    machinev1alpha1.MachineList
	)
	if err := cmp.Or(s.list(ctx, &deployments), s.list(ctx, &sets), s.list(ctx, &machines)); err != nil {
		return err
	}
	kept := map[string]deploymentState{}
	for _, deployment := range deployments.Items {
		entry, owners := deploymentState{Replicas: deployment.Spec.Replicas}, map[string]bool{deployment.Name: true}
		for _, set := range sets.Items {
			if parent(&set, "MachineDeployment") == deployment.Name {
				owners[set.Name] = true
				entry.MachineSets = append(entry.MachineSets, machinev1alpha1.MachineSet{ObjectMeta: portable(&set), Spec: set.Spec})
			}
		}
		for _, machine := range machines.Items {
			if _, joined := machine.Labels[machinev1alpha1.NodeLabelKey]; owners[parent(&machine, "MachineSet")] && (joined || machine.Spec.ProviderID != "") {
				entry.Machines = append(entry.Machines, machinev1alpha1.Machine{ObjectMeta: portable(&machine), Spec: machine.Spec})
			}
		}
		if len(entry.MachineSets) > 0 {
			kept[deployment.Name] = entry
		}
	}
	if len(kept) == 0 {
		return nil
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	err := json.NewEncoder(packer).Encode(map[string]map[string]deploymentState{"machineDeployments": kept})
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	data, err := json.Marshal(map[string][]byte{"state": packed.Bytes()})
	state.Spec.Gardener = append(state.Spec.Gardener, gardencorev1beta1.GardenerResourceData{
		Name: constants.DataTypeMachineState, Type: constants.DataTypeMachineState, Data: runtime.RawExtension{Raw: data},
	})
	return err
}

// parent names obj's owner of that kind or, for an orphan, its MachineDeployment.
func parent(obj metav1.Object, kind string) string {
	if len(obj.GetOwnerReferences()) == 0 {
		return obj.GetLabels()["name"]
	}
	for _, owner := range obj.GetOwnerReferences() {
		if owner.Kind == kind {
			return owner.Name
		}
	}
	return ""
}

// portable returns the metadata that means something in another cluster.
func portable(obj metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations()}
}

func (s *Steps) collectExtensions(ctx context.Context, state *gardencorev1beta1.ShootState) error {
	// These are the kinds that Gardener restores, less the cluster-scoped BackupEntry.
	objects, err := s.listExtensions(ctx,
		&extensionsv1alpha1.ContainerRuntimeList{}, &extensionsv1alpha1.ControlPlaneList{},
		&extensionsv1alpha1.DNSRecordList{}, &extensionsv1alpha1.ExtensionList{}, &extensionsv1alpha1.InfrastructureList{},
		&extensionsv1alpha1.NetworkList{}, &extensionsv1alpha1.OperatingSystemConfigList{},
		&extensionsv1alpha1.SelfHostedShootExposureList{}, &extensionsv1alpha1.WorkerList{})
	if err != nil {
		return err
	}
	seen := map[autoscalingv1.CrossVersionObjectReference]bool{}
	for _, obj := range objects {
		status := obj.GetExtensionStatus()
		if status.GetState() == nil && len(status.GetResources()) == 0 {
			continue
		}
		state.Spec.Extensions = append(state.Spec.Extensions, gardencorev1beta1.ExtensionResourceState{
			Kind: await.Kind(obj), Name: new(obj.GetName()), Purpose: obj.GetExtensionSpec().GetExtensionPurpose(),
			State: status.GetState(), Resources: status.GetResources(),
		})
		for _, resource := range status.GetResources() {
			if ref := resource.ResourceRef; !seen[ref] {
				seen[ref] = true
				data, err := s.referenced(ctx, ref)
				if err != nil {
					return fmt.Errorf("%s refers to %s %s: %w", await.Name(obj), ref.Kind, ref.Name, err)
				}
				state.Spec.Resources = append(state.Spec.Resources, gardencorev1beta1.ResourceData{CrossVersionObjectReference: ref, Data: runtime.RawExtension{Raw: data}})
			}
		}
	}
	return nil
}

func (s *Steps) referenced(ctx context.Context, ref autoscalingv1.CrossVersionObjectReference) ([]byte, error) {
	obj := new(unstructured.Unstructured)
	obj.SetAPIVersion(ref.APIVersion)
	obj.SetKind(ref.Kind)
	if err := await.Retry(ctx, func(ctx context.Context) error {
		return s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: ref.Name}, obj)
	}); err != nil {
		return nil, err
	}
	obj.SetOwnerReferences(nil)
	obj.SetManagedFields(nil)
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	return json.Marshal(obj.Object)
}
