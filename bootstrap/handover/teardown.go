package handover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// run deletes the Bastions first, because Azure cannot delete a Bastion without the
// Worker. The machines must then be deleted even if that has failed, so they are in
// a second graph.
func (t *teardown) run(ctx context.Context) error {
	options := flow.Options{Observer: t.options.Observer, KeepGoing: true}
	_, first := t.bastionsGraph().Run(ctx, options)
	if !t.permitted || ctx.Err() != nil {
		return first
	}
	_, second := t.machinesGraph(first == nil).Run(ctx, options)
	return errors.Join(first, second)
}

func (t *teardown) bastionsGraph() *flow.Graph {
	g := flow.New("tear-down")
	var start []flow.ID
	if len(t.options.Companions) > 0 {
		// These come first, since asking the machine may take a new Bastion.
		start = append(start, g.Add(flow.Task{Name: "Update the credentials", Run: t.updateCredentials}))
	}
	permitted := g.Add(flow.Task{Name: "Check who owns the machines", Run: t.passGuard, After: start})
	// On AWS, deleting a Bastion keeps failing while the Infrastructure is migrated.
	// "Take back" has the extension manage it again.
	addEach(g, "Take back", t.takeBack, t.infrastructures, permitted)
	addEach(g, "Delete", t.deleteBastion, t.bastions, permitted)
	return g
}

// machinesGraph deletes the DNSRecords and the Worker. It deletes the Infrastructure
// and our keys only if the first graph has succeeded, because a Bastion that is left
// needs both.
func (t *teardown) machinesGraph(firstSucceeded bool) *flow.Graph {
	g := flow.New("tear-down of the machines")
	records := addEach(g, "Delete", t.delete, t.records, addEach(g, "Take back", t.takeBack, t.records)...)
	var workers []flow.ID
	if len(t.workers) > 0 { // without a Worker, machine-controller-manager would delete any remaining VM as an orphan
		running := g.Add(flow.Task{Name: "Scale up machine-controller-manager", Run: t.scaleUp, After: addEach(g, "Take back", t.takeBack, t.workers)})
		workers = addEach(g, "Delete", t.deleteWorker, t.workers, running)
	}
	if firstSucceeded && !t.options.OnlyMachines {
		infrastructures := addEach(g, "Delete", t.delete, t.infrastructures, workers...)
		g.Add(flow.Task{Name: "Delete keys and records", Run: t.deleteStored, After: slices.Concat(records, workers, infrastructures)})
	}
	return g
}

func addEach(g *flow.Graph, verb string, run func(context.Context, extension.Object) error, objects []extension.Object, after ...flow.ID) (added []flow.ID) {
	for _, obj := range objects {
		added = append(added, g.Add(flow.Task{
			Name: fmt.Sprintf("%s %s %s", verb, await.Kind(obj), obj.GetName()), After: after,
			Run: func(ctx context.Context) error { return run(ctx, obj) },
		}))
	}
	return added
}

// updateCredentials writes those companions that a resource names as its credentials.
func (t *teardown) updateCredentials(ctx context.Context) error {
	ctx, cancel := t.bounded(ctx)
	defer cancel()
	used := map[string]bool{constants.SecretNameCloudProvider: true} // a Bastion uses it without naming it
	for _, obj := range slices.Concat(t.records, t.workers, t.infrastructures) {
		used[secretRefOf(obj).Name] = true
	}
	for _, obj := range t.options.Companions {
		if secret, ok := obj.(*corev1.Secret); ok && used[secret.Name] && misplaced(secret, t.namespace) == "" {
			secret = secret.DeepCopy()
			secret.Namespace = t.namespace
			if err := t.apply(ctx, secret); err != nil {
				return err
			}
		}
	}
	return nil
}

func secretRefOf(obj extension.Object) corev1.SecretReference {
	switch obj := obj.(type) {
	case *extensionsv1alpha1.Worker:
		return obj.Spec.SecretRef
	case *extensionsv1alpha1.Infrastructure:
		return obj.Spec.SecretRef
	case *extensionsv1alpha1.DNSRecord:
		return obj.Spec.SecretRef
	}
	return corev1.SecretReference{}
}

// passGuard calls [bootstrap.CheckNoCluster], and then notes the tear-down in the
// record. From then on no run starts init, and a rerun of the tear-down need not ask
// a machine that may be gone.
func (t *teardown) passGuard(ctx context.Context) error {
	// With Force, a damaged record is ignored. If we may not read the record,
	// CheckNoCluster decides whether that matters.
	before, err := t.readRecord(ctx)
	if err != nil && !t.options.Force && !apierrors.IsForbidden(err) {
		return err
	}
	var bastionLeft error
	for _, worker := range t.workers {
		c := bootstrap.Config{
			Client: t.client, Worker: worker.(*extensionsv1alpha1.Worker), Prepare: t.login,
			Force: t.options.Force, AllowManaged: t.options.AllowManaged,
		}
		if err := bootstrap.CheckNoCluster(ctx, c); errors.Is(err, guard.ErrBastionLeft) {
			bastionLeft = err // the machines are deleted all the same
		} else if err != nil {
			return err
		}
	}
	if before != nil && len(t.workers) > 0 { // without a Worker, the guard has judged nothing
		if err := t.changeRecord(ctx, func(data map[string]string) error {
			if data[guard.KeyTearDown] == "" && !t.options.Force && !maps.Equal(data, before.Data) {
				return fmt.Errorf("%w: another run has just started init on %s", ErrClusterOwnsMachines, data[guard.KeyMachine])
			}
			data[guard.KeyTearDown] = "true"
			return nil
		}); err != nil {
			return err
		}
	}
	t.permitted = true
	return bastionLeft
}

// login adds to c what CheckNoCluster needs to log in: the caller's route to the
// machine, and the stored key.
func (t *teardown) login(ctx context.Context, c *bootstrap.Config) error {
	if t.options.Login == nil {
		return errors.New("DestroyOptions.Login is not set")
	}
	if err := t.options.Login(ctx, c); err != nil {
		return err
	}
	if c.Bastion != nil {
		c.Bastion = new(*c.Bastion)
		c.Bastion.Keep, c.Bastion.KeepOnFailure = false, false
	}
	return withStoredKey(ctx, t.client, c.Worker).Complete(c)
}

func (t *teardown) takeBack(ctx context.Context, obj extension.Object) error {
	if t.options.OnlyMachines {
		return nil // delete refuses a Worker that was migrated after the survey
	}
	return extension.TakeBack(ctx, t.client, obj, t.config.Timeout)
}

func (t *teardown) scaleUp(ctx context.Context) error {
	ctx, cancel := t.bounded(ctx)
	defer cancel()
	key := &appsv1.Deployment{ObjectMeta: t.meta(constants.DeploymentNameMachineControllerManager)}
	// A caller who never migrates needs no right to it, and has not scaled it down.
	if err := t.get(ctx, key.DeepCopy()); apierrors.IsForbidden(err) {
		flow.Status(ctx, "warning: left out, since there is no right to read "+await.Name(key))
		return nil
	}
	return client.IgnoreNotFound(t.scale(ctx, key, 1))
}

func (t *teardown) deleteBastion(ctx context.Context, obj extension.Object) error {
	if t.options.OnlyMachines {
		ctx, cancel := t.bounded(ctx)
		defer cancel()
		return bastion.Remove(ctx, t.client, t.namespace, obj.GetName()) // with its keys
	}
	obj.SetUID("") // the guard's login may have replaced it
	return t.delete(ctx, obj)
}

func (t *teardown) deleteWorker(ctx context.Context, obj extension.Object) error {
	if err := extension.WaitDeletable(ctx, t.client, obj.(*extensionsv1alpha1.Worker), t.config.Timeout); err != nil {
		return err
	}
	return t.delete(ctx, obj)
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
	if err := t.forgetShootUID(ctx); err != nil {
		return err
	}
	for _, obj := range t.stored {
		if err := await.Retry(ctx, func(ctx context.Context) error {
			return client.IgnoreNotFound(await.Explain("delete", obj, t.client.Delete(ctx, obj)))
		}); err != nil {
			return err
		}
	}
	return nil
}
