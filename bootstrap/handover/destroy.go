package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/unmanaged"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/stamp"
)

// ErrClusterOwnsMachines says that [Destroy] has deleted nothing, because init
// has succeeded or may be running.
var ErrClusterOwnsMachines = errors.New("a cluster may be running on the machines")

// DestroyOptions configures [Destroy].
type DestroyOptions struct {
	// Confirm gets the kind and name of all that will be deleted, before anything
	// is. Its error ends the tear-down. It is required, and is not called if
	// there is nothing to delete.
	Confirm func(ctx context.Context, objects []string) error

	// Force deletes the machines even from under a cluster that runs on them.
	// What that cluster has made in the cloud is left behind.
	Force bool

	// AllowManaged is as in [bootstrap.Config].
	AllowManaged bool

	// Timeout bounds each wait. Zero: 10 minutes.
	Timeout time.Duration

	// Observer receives the flow's events. Nil: none.
	Observer func(flow.Event)
}

// Destroy deletes what a handover has made in namespace, so that the next one
// starts afresh: every Bastion, DNSRecord, Worker with its machines, and
// Infrastructure, in that order, and then our keys, kubeconfig and record. It
// takes back a migration first. It may be killed at any point and run again.
//
// The namespace, the Cluster, the credentials and the controllers stay. So does
// what an init has made in the cloud before it failed, such as a backup bucket.
func Destroy(ctx context.Context, c client.Client, namespace string, o DestroyOptions) error {
	if c == nil || namespace == "" || o.Confirm == nil {
		return fmt.Errorf("%w: Destroy needs a client, a namespace and DestroyOptions.Confirm", ErrInvalidConfig)
	}
	t := &teardown{Steps: &Steps{client: c, namespace: namespace, config: Config{Timeout: cmp.Or(o.Timeout, 10*time.Minute)}}, options: o}
	names, err := t.survey(ctx)
	if err != nil || len(names) == 0 {
		return err
	}
	if err := o.Confirm(ctx, names); err != nil {
		return err
	}
	_, err = t.graph().Run(ctx, flow.Options{Observer: o.Observer})
	return err
}

// teardown holds the objects as they were when the caller was asked.
type teardown struct {
	*Steps
	options                                     DestroyOptions
	bastions, records, workers, infrastructures []extension.Object
	// stored ends with the record.
	stored []client.Object
}

// survey finds what is to go, and returns its names.
func (t *teardown) survey(ctx context.Context) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	var machines, secrets, configMaps []client.Object
	ours := client.MatchingLabels{stamp.Label: stamp.Owner}
	if err := cmp.Or(
		listInto(ctx, t.Steps, &extensionsv1alpha1.BastionList{}, &t.bastions),
		listInto(ctx, t.Steps, &extensionsv1alpha1.DNSRecordList{}, &t.records),
		listInto(ctx, t.Steps, &extensionsv1alpha1.WorkerList{}, &t.workers),
		listInto(ctx, t.Steps, &extensionsv1alpha1.InfrastructureList{}, &t.infrastructures),
		listInto(ctx, t.Steps, &machinev1alpha1.MachineList{}, &machines),
		listInto(ctx, t.Steps, &corev1.SecretList{}, &secrets, ours),
		listInto(ctx, t.Steps, &corev1.ConfigMapList{}, &configMaps, ours),
	); err != nil {
		return nil, err
	}
	kubeconfig := &corev1.Secret{ObjectMeta: t.meta(kubeconfigName)}
	if err := t.get(ctx, kubeconfig); err == nil {
		secrets = append(secrets, kubeconfig)
	} else if !await.Gone(err) {
		return nil, err
	}
	t.stored = slices.Concat(secrets, configMaps)

	for _, obj := range slices.Concat(t.bastions, t.records, t.workers, t.infrastructures) {
		names = append(names, await.Name(obj))
	}
	for _, obj := range slices.Concat(machines, t.stored) {
		names = append(names, await.Name(obj))
	}
	if len(machines) > 0 && len(t.workers) == 0 {
		return nil, fmt.Errorf("%s has no Worker, so no controller would delete it: delete the machines in the cloud and then their Machine objects", await.Name(machines[0]))
	}
	return names, t.checkOwner(ctx)
}

func listInto[T client.Object](ctx context.Context, s *Steps, list client.ObjectList, into *[]T, opts ...client.ListOption) error {
	if err := s.list(ctx, list, opts...); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		*into = append(*into, item.(T))
		return nil
	})
}

// checkOwner refuses machines that are Gardener's, or those of a new cluster.
func (t *teardown) checkOwner(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	return await.Retry(ctx, func(ctx context.Context) error {
		if !t.options.AllowManaged {
			if err := unmanaged.Check(ctx, t.client, bootstrap.ErrManagedCluster); err != nil {
				return err
			}
		}
		if t.options.Force || len(t.workers) == 0 {
			return nil
		}
		record, err := readRecord(ctx, t.client, t.namespace)
		switch {
		case err != nil:
			return err
		case record == nil && slices.ContainsFunc(t.workers, extension.Migrating):
			return fmt.Errorf("%w: the Worker is migrated, and no record says how init went", ErrClusterOwnsMachines)
		case record == nil:
			return nil
		case recordOf(record).Init == InitSucceeded:
			return fmt.Errorf("%w: init has succeeded on %s", ErrClusterOwnsMachines, recordOf(record).Machine)
		case recordOf(record).Init == InitStarted || record.Data[keyStarting] != "":
			return fmt.Errorf("%w: init was started on %s; run the handover again to learn how it ends", ErrClusterOwnsMachines, recordOf(record).Machine)
		}
		return nil
	})
}

// graph is a chain: each resource needs those after it until it is gone.
func (t *teardown) graph() *flow.Graph {
	g := flow.New("tear-down")
	// Minutes may have passed since the survey.
	last := g.Add(flow.Task{Name: "Check who owns the machines", Run: t.checkOwner})
	add := func(name string, run func(context.Context) error) {
		last = g.Add(flow.Task{Name: name, Run: run, After: []flow.ID{last}})
	}
	each := func(verb string, run func(context.Context, extension.Object) error, objects ...[]extension.Object) {
		for _, obj := range slices.Concat(objects...) {
			add(fmt.Sprintf("%s %s %s", verb, await.Kind(obj), obj.GetName()), func(ctx context.Context) error { return run(ctx, obj) })
		}
	}
	each("Delete", t.delete, t.bastions)
	each("Take back", func(ctx context.Context, obj extension.Object) error {
		return extension.TakeBack(ctx, t.client, obj, t.config.Timeout)
	}, t.infrastructures, t.workers, t.records)
	add("Scale up machine-controller-manager", func(ctx context.Context) error {
		return client.IgnoreNotFound(t.scale(ctx, &appsv1.Deployment{ObjectMeta: t.meta(constants.DeploymentNameMachineControllerManager)}, 1))
	})
	each("Delete", t.delete, t.records, t.workers, t.infrastructures)
	add("Delete keys and records", t.deleteStored)
	return g
}

func (t *teardown) delete(ctx context.Context, obj extension.Object) error {
	request, cancel := t.bounded(ctx)
	defer cancel()
	// A migrated object would vanish at once, and leave what it has made in the cloud.
	going, err := extension.DeleteIf(request, t.client, obj, func() bool { return !extension.Migrating(obj) })
	if err != nil {
		return err
	}
	if !going {
		return fmt.Errorf("%s was migrated again meanwhile: stop any other run, and tear down again", await.Name(obj))
	}
	return extension.WaitDeleted(ctx, t.client, obj, t.config.Timeout)
}

func (t *teardown) deleteStored(ctx context.Context) error {
	ctx, cancel := t.bounded(ctx)
	defer cancel()
	for _, obj := range t.stored {
		if err := await.Retry(ctx, func(ctx context.Context) error {
			return client.IgnoreNotFound(await.Explain("delete", obj, t.client.Delete(ctx, obj)))
		}); err != nil {
			return err
		}
	}
	return nil
}
