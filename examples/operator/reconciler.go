package main

import (
	"context"
	"fmt"
	"slices"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/runner"
)

const finalizer = "example.gardenboot.test/tear-down"

type reconciler struct {
	client client.Client
	runner *runner.Runner
	// access has a client without a cache, and the way to the machines.
	access bootstrap.Config
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	obj := &Installation{}
	if err := r.client.Get(ctx, req.NamespacedName, obj); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	} else if err != nil || obj.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(obj, finalizer) {
		r.runner.Forget(req.NamespacedName)
		return reconcile.Result{}, nil
	}
	if controllerutil.AddFinalizer(obj, finalizer) {
		if err := r.client.Update(ctx, obj); err != nil {
			return reconcile.Result{}, err
		}
	}

	status, err := r.run(ctx, obj)
	if err != nil {
		return reconcile.Result{}, err
	}
	if obj.DeletionTimestamp != nil && status.State == runner.Done {
		controllerutil.RemoveFinalizer(obj, finalizer)
		return reconcile.Result{}, client.IgnoreNotFound(r.client.Update(ctx, obj))
	}
	if !status.SetConditions(&obj.Status.Conditions) && slices.Equal(obj.Status.ErrorCodes, status.Codes) {
		return reconcile.Result{}, nil
	}
	obj.Status.ErrorCodes = status.Codes
	return reconcile.Result{}, r.client.Status().Update(ctx, obj)
}

// run asks for the handover or the tear-down, and returns at once.
func (r *reconciler) run(ctx context.Context, obj *Installation) (runner.Status, error) {
	files := &corev1.Secret{}
	if err := r.access.Client.Get(ctx, client.ObjectKeyFromObject(obj), files); client.IgnoreNotFound(err) != nil {
		return runner.Status{}, err
	}
	c, loadErr := load(files, obj.Namespace)
	req := runner.Request{Owner: obj, Revision: files.ResourceVersion}

	switch {
	case obj.DeletionTimestamp != nil: // this works without the files too
		return r.runner.Destroy(ctx, req, r.access.Client, obj.Namespace, handover.DestroyOptions{
			Force: obj.Spec.ForceDelete, Companions: c.Companions,
			Login: func(_ context.Context, c *bootstrap.Config) error {
				c.Bastion, c.SSH = r.access.Bastion, r.access.SSH
				return nil
			},
		}), nil
	case loadErr != nil:
		r.runner.Forget(client.ObjectKeyFromObject(obj))
		return runner.Status{State: runner.Failed, Codes: runner.Codes(handover.ErrInvalidConfig), Conditions: []metav1.Condition{{
			Type: runner.ConditionReady, Status: metav1.ConditionFalse, Reason: runner.ReasonInvalidConfig,
			Message: fmt.Sprintf("Secret %s: %.2000s", obj.Name, loadErr), ObservedGeneration: obj.Generation,
		}}}, nil
	}
	c.Bootstrap.Client, c.Bootstrap.Bastion, c.Bootstrap.SSH = r.access.Client, r.access.Bastion, r.access.SSH
	c.Init.RetryID = obj.Spec.RetryInit
	return r.runner.Handover(ctx, req, c, nil), nil
}

// load refuses another namespace, or whoever may write an Installation could have the
// operator act anywhere.
func load(files *corev1.Secret, namespace string) (handover.Config, error) {
	dir := fstest.MapFS{}
	for name, data := range files.Data {
		dir[name] = &fstest.MapFile{Data: data}
	}
	c, err := handover.Load(dir)
	if err == nil && c.Bootstrap.Worker.Namespace != namespace {
		return handover.Config{}, fmt.Errorf("the Worker must be in the namespace %s", namespace)
	}
	return c, err
}
