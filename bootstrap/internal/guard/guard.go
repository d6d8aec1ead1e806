// Package guard decides whether a Worker's machines may be deleted or replaced.
// [Judge] looks at the bootstrap cluster, and [Ask] at the machine that init ran
// on. bootstrap.CheckNoCluster puts the two together.
package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// ErrRefused says that the machines must not be deleted or replaced.
var ErrRefused = errors.New("a cluster may be running on the machines")

// ErrBastionLeft says that the machines may be deleted, but the Bastion through
// which we asked could not be removed.
var ErrBastionLeft = errors.New("the machine runs no cluster, but the Bastion through which it was asked is left")

// ErrDue tells the caller of an update to run bootstrap.CheckNoCluster, and then to
// try again. That check can take minutes, which is too long to make it between
// reading an object and writing it.
var ErrDue = errors.New("the update has not passed the guard")

// Judge reads the Worker that key names and the handover's record, and writes
// nothing. If they show that a cluster may be running, it returns [ErrRefused]. If
// only the machine can tell, it returns that machine's name for [Ask]. Otherwise it
// returns neither, and the machines may be deleted.
func Judge(ctx context.Context, c client.Reader, key *extensionsv1alpha1.Worker) (ask string, err error) {
	var (
		worker *extensionsv1alpha1.Worker
		record *corev1.ConfigMap
	)
	err = await.Retry(ctx, func(ctx context.Context) (err error) {
		worker = await.Blank(key)
		if err := await.Get(ctx, c, worker); err != nil {
			return err
		}
		// A caller who does not use the handover need not be allowed to read the record. The
		// Worker itself shows whether somebody else has run a handover.
		if record, err = ReadRecord(ctx, c, key.Namespace); apierrors.IsForbidden(err) && !handedOver(worker) {
			return nil
		}
		return err
	})
	if await.Gone(err) || err == nil && worker.DeletionTimestamp != nil && !extension.Migrating(worker) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	if record == nil {
		if handedOver(worker) {
			return "", fmt.Errorf("%w: %s was handed over to an init, and no record says how that went", ErrRefused, await.Name(worker))
		}
		return "", nil
	}
	switch machine, init := record.Data[KeyMachine], record.Data[KeyInit]; {
	case init == Succeeded:
		return "", fmt.Errorf("%w: init has succeeded on %s", ErrRefused, machine)
	case record.Data[KeyTearDown] != "":
		return "", nil // an earlier tear-down has passed this check, and the machine may be gone by now
	case record.Data[KeyStarting] != "":
		return "", fmt.Errorf("%w: init was started on %s; run the handover again to learn how it ends", ErrRefused, machine)
	case init != Pending || handedOver(worker):
		return machine, nil
	}
	return "", nil
}

func handedOver(worker *extensionsv1alpha1.Worker) bool {
	return extension.Migrating(worker) || worker.Annotations[AnnotationInitStarted] != ""
}

// OnlyAddsMachines reports whether an update of these fields, as package
// extension names them, does nothing but add pools or raise their sizes.
func OnlyAddsMachines(fields []string, have, want *extensionsv1alpha1.Worker) bool {
	var harmless []string
	for _, pool := range want.Spec.Pools {
		path := "spec.pools[" + pool.Name + "]"
		i := slices.IndexFunc(have.Spec.Pools, func(old extensionsv1alpha1.WorkerPool) bool { return old.Name == pool.Name })
		if i < 0 {
			harmless = append(harmless, path)
		} else if old := have.Spec.Pools[i]; pool.Minimum >= old.Minimum && pool.Maximum >= old.Maximum {
			harmless = append(harmless, path+".minimum", path+".maximum")
		}
	}
	return !slices.ContainsFunc(fields, func(field string) bool { return !slices.Contains(harmless, field) })
}
