package actuator

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	pollInterval    = 150 * time.Millisecond
	nudgeInterval   = 700 * time.Millisecond
	nudgeAnnotation = "local.provider.extensions.gardener.cloud/nudged"
	attemptTimeout  = 5 * time.Minute
	// classLabel marks the Secrets that hold a MachineClass's user data.
	classLabel = "local.provider.extensions.gardener.cloud/machine-class"
)

type worker struct{ base }

// deployment is a pool's share of one zone.
type deployment struct {
	name, class, zone string
	pool              extensionsv1alpha1.WorkerPool
	minimum, maximum  int32
}

func (a worker) Reconcile(ctx context.Context, obj *extensionsv1alpha1.Worker) error {
	if _, err := a.account(obj); err != nil {
		return err
	}
	credentials := client.ObjectKey{Namespace: obj.Spec.SecretRef.Namespace, Name: obj.Spec.SecretRef.Name}
	if err := a.client.Get(ctx, credentials, &corev1.Secret{}); err != nil {
		return fmt.Errorf("read the cloud credentials: %w", err)
	}
	wanted, err := generate(obj)
	if err != nil {
		return err
	}
	var reported []extensionsv1alpha1.MachineDeployment
	for _, d := range wanted {
		if err := a.applyClass(ctx, obj, d); err != nil {
			return fmt.Errorf("pool %s: %w", d.pool.Name, err)
		}
		if err := a.applyDeployment(ctx, obj, d); err != nil {
			return fmt.Errorf("pool %s: %w", d.pool.Name, err)
		}
		reported = append(reported, extensionsv1alpha1.MachineDeployment{Name: d.name, Minimum: d.minimum, Maximum: d.maximum})
	}
	err = a.patchStatus(ctx, obj, func() {
		obj.Status.MachineDeployments, obj.Status.MachineDeploymentsLastUpdateTime = reported, new(metav1.Now())
	})
	if err != nil {
		return err
	}
	if err := a.waitAvailable(ctx, obj, wanted); err != nil {
		return fmt.Errorf("wait for the machine deployments to be ready: %w", err)
	}
	return a.deleteAllBut(ctx, obj, wanted)
}

func (a worker) Delete(ctx context.Context, obj *extensionsv1alpha1.Worker) error {
	if _, err := a.account(obj); err != nil {
		return err
	}
	return a.deleteAllBut(ctx, obj, nil)
}

func generate(obj *extensionsv1alpha1.Worker) ([]deployment, error) {
	var wanted []deployment
	for _, pool := range obj.Spec.Pools {
		if pool.NodeAgentSecretName == nil {
			return nil, fmt.Errorf("pool %s has no nodeAgentSecretName", pool.Name)
		}
		hash := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", *pool.NodeAgentSecretName, pool.MachineType, pool.MachineImage.Name, pool.MachineImage.Version))
		zones := pool.Zones
		if len(zones) == 0 {
			zones = []string{obj.Spec.Region}
		}
		for i, zone := range zones {
			share := func(total int32) int32 { return (total + int32(len(zones)-1-i)) / int32(len(zones)) }
			name := fmt.Sprintf("%s-%s-z%d", obj.Namespace, pool.Name, i+1)
			wanted = append(wanted, deployment{
				name: name, class: fmt.Sprintf("%s-%.3x", name, hash), zone: zone,
				pool: pool, minimum: share(pool.Minimum), maximum: share(pool.Maximum),
			})
		}
	}
	return wanted, nil
}

// apply retries, since machine-controller-manager writes to the same objects.
func (a worker) apply(ctx context.Context, obj client.Object, change func()) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		_, err := controllerutil.CreateOrPatch(ctx, a.client, obj, func() error { change(); return nil })
		return err
	})
}

func (a worker) applyClass(ctx context.Context, obj *extensionsv1alpha1.Worker, d deployment) error {
	ref, source := d.pool.UserDataSecretRef, &corev1.Secret{}
	if err := a.client.Get(ctx, client.ObjectKey{Namespace: obj.Namespace, Name: ref.Name}, source); err != nil {
		return fmt.Errorf("read the user data: %w", err)
	}
	if len(source.Data[ref.Key]) == 0 {
		return fmt.Errorf("user data secret %s has no data in key %q", ref.Name, ref.Key)
	}
	meta := metav1.ObjectMeta{Namespace: obj.Namespace, Name: d.class}
	secret := &corev1.Secret{ObjectMeta: meta}
	err := a.apply(ctx, secret, func() {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, classLabel, "true")
		secret.Data = map[string][]byte{"userData": source.Data[ref.Key]}
	})
	if err != nil {
		return err
	}
	class := &machinev1alpha1.MachineClass{ObjectMeta: meta}
	return a.apply(ctx, class, func() {
		class.Provider, class.ProviderSpec.Raw = Type, []byte("{}")
		class.SecretRef = &corev1.SecretReference{Namespace: obj.Namespace, Name: d.class}
		// machine-controller-manager crashes without a template, and stalls without any of the three capacities.
		class.NodeTemplate = &machinev1alpha1.NodeTemplate{
			InstanceType: d.pool.MachineType, Region: obj.Spec.Region, Zone: d.zone,
			Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "gpu": resource.MustParse("0"), "memory": resource.MustParse("4Gi")},
		}
	})
}

func (a worker) applyDeployment(ctx context.Context, obj *extensionsv1alpha1.Worker, d deployment) error {
	md := &machinev1alpha1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: obj.Namespace, Name: d.name}}
	return a.apply(ctx, md, func() {
		metav1.SetMetaDataLabel(&md.ObjectMeta, constants.LabelWorkerPool, d.pool.Name)
		labels := map[string]string{"name": d.name}
		md.Spec.Replicas = min(max(md.Spec.Replicas, d.minimum), d.maximum)
		md.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
		md.Spec.Template.Labels = labels
		md.Spec.Template.Spec.Class = machinev1alpha1.ClassSpec{Kind: "MachineClass", Name: d.class}
		md.Spec.Template.Spec.NodeTemplateSpec.Labels = maps.Clone(d.pool.Labels)
		md.Spec.Strategy = machinev1alpha1.MachineDeploymentStrategy{
			Type: machinev1alpha1.RollingUpdateMachineDeploymentStrategyType,
			RollingUpdate: &machinev1alpha1.RollingUpdateMachineDeployment{
				UpdateConfiguration: machinev1alpha1.UpdateConfiguration{MaxSurge: &d.pool.MaxSurge, MaxUnavailable: &d.pool.MaxUnavailable},
			},
		}
	})
}

func (a worker) poll(ctx context.Context, obj client.Object, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, pollInterval, attemptTimeout, true, func(ctx context.Context) (bool, error) {
		if _, err := a.account(obj); err != nil {
			return false, err
		}
		return done(ctx)
	})
}

func (a worker) waitAvailable(ctx context.Context, obj client.Object, wanted []deployment) error {
	nudged := time.Now()
	return a.poll(ctx, obj, func(ctx context.Context) (bool, error) {
		var machines machinev1alpha1.MachineList
		if err := a.client.List(ctx, &machines, client.InNamespace(obj.GetNamespace())); err != nil {
			return false, err
		}
		if time.Since(nudged) > nudgeInterval {
			if err := a.nudge(ctx, machines.Items); err != nil {
				return false, err
			}
			nudged = time.Now()
		}
		return available(machines.Items, wanted)
	})
}

// nudge touches the classes of new Machines, which makes machine-controller-manager
// look at them at once. It would otherwise sleep 5 s after each of its routine conflicts.
func (a worker) nudge(ctx context.Context, machines []machinev1alpha1.Machine) error {
	touch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, nudgeAnnotation, time.Now().UnixMilli()))
	touched := map[string]bool{}
	for _, m := range machines {
		if name := m.Spec.Class.Name; m.Status.CurrentStatus.Phase == "" && !touched[name] {
			touched[name] = true
			class := &machinev1alpha1.MachineClass{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: name}}
			if err := a.client.Patch(ctx, class, touch); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// available fails on the first Machine that has an error, even one that is still being retried.
func available(machines []machinev1alpha1.Machine, wanted []deployment) (bool, error) {
	var failures []string
	ready := map[string]int32{}
	for _, m := range machines {
		switch {
		case m.DeletionTimestamp != nil:
		case m.Status.LastOperation.State == machinev1alpha1.MachineStateFailed:
			failures = append(failures, fmt.Sprintf("%q: %s", m.Name, m.Status.LastOperation.Description))
		case m.Status.CurrentStatus.Phase == machinev1alpha1.MachineAvailable:
			ready[m.Spec.Class.Name]++
		}
	}
	if len(failures) > 0 {
		return false, errors.New("machine(s) failed: " + strings.Join(failures, "; "))
	}
	return !slices.ContainsFunc(wanted, func(d deployment) bool { return ready[d.class] < d.minimum }), nil
}

// deleteAllBut takes every other MachineDeployment of the namespace, whoever made it, as Gardener does.
func (a worker) deleteAllBut(ctx context.Context, obj *extensionsv1alpha1.Worker, wanted []deployment) error {
	namespace := client.InNamespace(obj.Namespace)
	err := a.poll(ctx, obj, func(ctx context.Context) (bool, error) {
		var all machinev1alpha1.MachineDeploymentList
		if err := a.client.List(ctx, &all, namespace); err != nil {
			return false, err
		}
		gone := true
		for _, md := range all.Items {
			if slices.ContainsFunc(wanted, func(d deployment) bool { return d.name == md.Name }) {
				continue
			}
			if gone = false; md.DeletionTimestamp == nil {
				if err := a.client.Delete(ctx, &md); client.IgnoreNotFound(err) != nil {
					return false, err
				}
			}
		}
		return gone, nil
	})
	if err != nil {
		return fmt.Errorf("delete the unwanted machine deployments: %w", err)
	}

	var secrets corev1.SecretList
	if err := a.client.List(ctx, &secrets, namespace, client.HasLabels{classLabel}); err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		if slices.ContainsFunc(wanted, func(d deployment) bool { return d.class == secret.Name }) {
			continue
		}
		// Finalizers keep both until their last Machine is gone.
		class := &machinev1alpha1.MachineClass{ObjectMeta: metav1.ObjectMeta{Namespace: obj.Namespace, Name: secret.Name}}
		for _, unwanted := range []client.Object{class, &secret} {
			if err := a.client.Delete(ctx, unwanted); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
