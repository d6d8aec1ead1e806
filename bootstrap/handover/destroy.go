package handover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// ErrClusterOwnsMachines says that no machine was deleted or replaced, because a
// cluster may be running on them. It is [bootstrap.ErrClusterOwnsMachines].
var ErrClusterOwnsMachines = bootstrap.ErrClusterOwnsMachines

// DestroyOptions configures [Destroy].
type DestroyOptions struct {
	// Confirm gets the kind and name of all that will be deleted, before anything
	// is. Its error ends the tear-down. It is required, and is not called if
	// there is nothing to delete.
	Confirm func(ctx context.Context, objects []string) error

	// Login gets a Config with the Client and the Worker, and adds how to reach the
	// machines, such as a Bastion. The stored key is added afterwards. It is called only
	// if a machine has to be asked, as after a failed init; see
	// [bootstrap.CheckNoCluster]. Nil: such a tear-down needs Force.
	Login func(context.Context, *bootstrap.Config) error

	// Companions may be [Config.Companions]. The Secrets among them that hold the
	// credentials of what is to be deleted are written first, so that corrected
	// ones take effect. Nil: those in the cluster are used.
	Companions []client.Object

	// OnlyMachines deletes only our Bastions, and the Worker with its machines.
	// It refuses a Worker that is migrated, even with Force.
	OnlyMachines bool

	// Force deletes the machines even if a cluster runs on them. What that cluster has
	// made in the cloud is left behind.
	Force bool

	// AllowManaged is as in [bootstrap.Config].
	AllowManaged bool

	// Timeout bounds each wait. Zero: 10 minutes.
	Timeout time.Duration

	// Observer receives the flow's events. Nil: none.
	Observer func(flow.Event)
}

// Destroy deletes what a handover has made in namespace, so that the next one starts
// afresh: every Bastion, DNSRecord, Worker with its machines, and Infrastructure,
// and then our keys, kubeconfig and record. First it calls
// [bootstrap.CheckNoCluster], and has the extensions manage migrated resources
// again. It may be killed at any point and run again.
//
// If another resource cannot be deleted, the machines are deleted all the same. The
// error then lists what is left.
//
// The namespace, the Cluster, the credentials and the controllers stay. So does
// what an init has made in the cloud before it failed, such as a backup bucket.
func Destroy(ctx context.Context, c client.Client, namespace string, o DestroyOptions) error {
	if c == nil || namespace == "" || o.Confirm == nil {
		return fmt.Errorf("%w: Destroy needs a client, a namespace and DestroyOptions.Confirm", ErrInvalidConfig)
	}
	if await.Cached(c) {
		return fmt.Errorf("%w: the client reads from a cache, as a manager's client does; %s", ErrInvalidConfig, await.UncachedRemedy)
	}
	t := &teardown{Steps: &Steps{client: c, namespace: namespace, config: &Config{Timeout: cmp.Or(o.Timeout, 10*time.Minute)}}, options: o}
	if err := t.survey(ctx); err != nil || len(t.names()) == 0 {
		return err
	}
	if err := t.refuseEarly(ctx); err != nil {
		return err
	}
	if err := o.Confirm(ctx, t.names()); err != nil {
		return err
	}
	err := t.run(ctx)
	if err == nil || !t.permitted {
		return err
	}
	if left := (&teardown{Steps: t.Steps, options: o}); left.survey(ctx) == nil && len(left.names()) > 0 {
		return fmt.Errorf("%w\nThese are left; remove the cause and tear down again:\n  %s", err, strings.Join(left.names(), "\n  "))
	}
	return err
}

// teardown is one call of Destroy. It holds the objects as they were listed for
// Confirm.
type teardown struct {
	*Steps
	options                                     DestroyOptions
	bastions, records, workers, infrastructures []extension.Object
	machines                                    []client.Object
	// stored are our Secrets, followed by our ConfigMaps, so that the record is deleted
	// after the keys.
	stored []client.Object
	// permitted says that [bootstrap.CheckNoCluster] has allowed the tear-down.
	permitted bool
}

// survey lists the objects to delete.
func (t *teardown) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	ours := client.MatchingLabels{extension.OwnerLabel: extension.Owner}
	if err := cmp.Or(
		listInto(ctx, t.Steps, &extensionsv1alpha1.WorkerList{}, &t.workers),
		listInto(ctx, t.Steps, &machinev1alpha1.MachineList{}, &t.machines),
	); err != nil {
		return err
	}
	if t.options.OnlyMachines {
		return listInto(ctx, t.Steps, &extensionsv1alpha1.BastionList{}, &t.bastions, ours)
	}
	var secrets, configMaps []client.Object
	if err := cmp.Or(
		listInto(ctx, t.Steps, &extensionsv1alpha1.BastionList{}, &t.bastions),
		listInto(ctx, t.Steps, &extensionsv1alpha1.DNSRecordList{}, &t.records),
		listInto(ctx, t.Steps, &extensionsv1alpha1.InfrastructureList{}, &t.infrastructures),
		listInto(ctx, t.Steps, &corev1.SecretList{}, &secrets, ours),
		listInto(ctx, t.Steps, &corev1.ConfigMapList{}, &configMaps, ours),
	); err != nil {
		return err
	}
	kubeconfig := &corev1.Secret{ObjectMeta: t.meta(kubeconfigName)}
	if err := t.get(ctx, kubeconfig); err == nil {
		secrets = append(secrets, kubeconfig)
	} else if !await.Gone(err) {
		return err
	}
	t.stored = slices.Concat(secrets, configMaps)
	return nil
}

func (t *teardown) names() (names []string) {
	for _, obj := range slices.Concat(t.bastions, t.records, t.workers, t.infrastructures) {
		names = append(names, await.Name(obj))
	}
	for _, obj := range slices.Concat(t.machines, t.stored) {
		names = append(names, await.Name(obj))
	}
	return names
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

// refuseEarly makes the checks that need no SSH login, so that the user is not asked
// to confirm a tear-down that we would then refuse.
func (t *teardown) refuseEarly(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	if len(t.machines) > 0 && len(t.workers) == 0 {
		return flow.Permanent(fmt.Errorf("%s has no Worker, so no controller would delete it: delete the machines in the cloud and then their Machine objects", await.Name(t.machines[0])))
	}
	if !t.options.AllowManaged {
		if err := await.Retry(ctx, func(ctx context.Context) error {
			return guard.CheckUnmanaged(ctx, t.client, bootstrap.ErrManagedCluster)
		}); err != nil {
			return err
		}
	}
	if err := t.checkWithoutWorker(ctx); err != nil {
		return err
	}
	for _, worker := range t.workers {
		if t.options.OnlyMachines && extension.Migrating(worker) {
			return flow.Permanent(fmt.Errorf("the machines of %s were handed over to the cluster that runs on them: delete them there or, if init has failed, with down --all", await.Name(worker)))
		}
		if t.options.Force {
			continue
		}
		if _, err := guard.Judge(ctx, t.client, worker.(*extensionsv1alpha1.Worker)); err != nil {
			return err
		}
	}
	return nil
}

// checkWithoutWorker covers the case that somebody has deleted a migrated Worker.
// Its machines keep running, and we cannot log in to look for a cluster. So we
// refuse to delete their Infrastructure and DNSRecord.
func (t *teardown) checkWithoutWorker(ctx context.Context) error {
	if t.options.Force || len(t.workers) > 0 || !slices.ContainsFunc(slices.Concat(t.records, t.infrastructures), extension.Migrating) {
		return nil
	}
	record, err := t.readRecord(ctx)
	if err != nil || record != nil && record.Data[guard.KeyTearDown] != "" {
		return err
	}
	return fmt.Errorf("%w: the resources in %s were handed over to an init, and their Worker is gone", ErrClusterOwnsMachines, t.namespace)
}

func (t *teardown) readRecord(ctx context.Context) (record *corev1.ConfigMap, err error) {
	err = await.Retry(ctx, func(ctx context.Context) (err error) {
		record, err = guard.ReadRecord(ctx, t.client, t.namespace)
		return err
	})
	return record, err
}
