package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// The ConfigMap that says whose a namespace is. Later releases must be able to read it.
const (
	claimName                    = "gardenboot-owner"
	claimFormat extension.Format = "1"

	keyUID      = "uid"
	keyOwner    = "owner"    // optional; for people
	keyFinished = "finished" // optional; the id of the last run, if that has succeeded
	// keyOnlyMachines is there if a bootstrap has claimed the namespace and no handover has
	// followed. The Infrastructure and the DNSRecords are then somebody else's.
	keyOnlyMachines = "onlyMachines"
)

var errNotOwner = errors.New("the namespace does not belong to this object")

func isNotOwner(err error) bool { return errors.Is(err, errNotOwner) }

// movedError says that the owner has its machines in another namespace.
type movedError struct{ owned, wanted string }

func (e *movedError) Error() string {
	return fmt.Sprintf("%v: the Worker's namespace: was %s and cannot become %s, since the machines would be left behind; change it back", bootstrap.ErrInvalidConfig, e.owned, e.wanted)
}

func (e *movedError) Unwrap() error { return bootstrap.ErrInvalidConfig }

// claim is one owner's view of that ConfigMap.
type claim struct {
	client                client.Client
	namespace, uid, owner string
	onlyMachines          bool // the run is a bootstrap
}

// claimState is the zero value for a namespace that is free.
type claimState struct {
	ours, onlyMachines bool
	finished           string
}

// read returns errNotOwner if the namespace is another object's, or has a Worker that
// a person has made. To adopt that Worker would be to delete it with the owner. It
// returns a [*movedError] if the owner has claimed another namespace.
func (c claim) read(ctx context.Context) (state claimState, err error) {
	err = await.Retry(ctx, func(ctx context.Context) error {
		stored, err := c.find(ctx)
		if stored != nil {
			state = claimState{ours: true, onlyMachines: stored.Data[keyOnlyMachines] != "", finished: stored.Data[keyFinished]}
			return nil
		}
		if err == nil || isNotOwner(err) {
			err = cmp.Or(c.checkNotMoved(ctx), err)
		}
		if err != nil {
			return err
		}
		var workers extensionsv1alpha1.WorkerList
		if err := await.List(ctx, c.client, &workers, client.InNamespace(c.namespace)); err != nil && !await.KindMissing(err) {
			return err
		}
		// Our label on the Worker counts too, in case somebody has deleted the ConfigMap.
		for _, worker := range workers.Items {
			if worker.Labels[OwnerLabel] != c.uid {
				return fmt.Errorf("%w: it did not make %s. Use another namespace or, to adopt the machines: kubectl -n %s create configmap %s --from-literal=%s=%s",
					errNotOwner, await.Name(&worker), c.namespace, claimName, keyUID, c.uid)
			}
			state.ours = true
		}
		return nil
	})
	return state, err
}

// checkNotMoved looks for the owner's ConfigMap in the other namespaces. It lists by
// name, so that the right to do so can be narrowed to that name.
func (c claim) checkNotMoved(ctx context.Context) error {
	var claims corev1.ConfigMapList
	if err := await.List(ctx, c.client, &claims, client.MatchingFields{metav1.ObjectNameField: claimName}); err != nil {
		return err
	}
	for _, other := range claims.Items {
		if other.Data[keyUID] == c.uid && other.Namespace != c.namespace {
			return &movedError{owned: other.Namespace, wanted: c.namespace}
		}
	}
	return nil
}

// find reads the ConfigMap once. It returns nil unless that exists and is ours.
func (c claim) find(ctx context.Context) (*corev1.ConfigMap, error) {
	stored := c.blank()
	if found, err := await.Find(ctx, c.client, stored); !found {
		return nil, err
	}
	if extension.Ours(stored) { // one that a person has made has no format
		if err := claimFormat.Check(stored); err != nil {
			return nil, err
		}
	}
	if stored.Data[keyUID] != c.uid {
		return nil, fmt.Errorf(`%w: %s names %s with the UID %s. Use another namespace or, if that object is gone: kubectl -n %s patch configmap %s -p '{"data":{"%s":"%s"}}'`,
			errNotOwner, await.Name(stored), safetext.Word(stored.Data[keyOwner]), safetext.Word(stored.Data[keyUID]), c.namespace, claimName, keyUID, c.uid)
	}
	return stored, nil
}

// take makes the namespace ours, unless another owner was faster. mark edits a new ConfigMap.
func (c claim) take(ctx context.Context, mark func(client.Object)) error {
	switch stored, err := c.find(ctx); {
	case stored != nil && stored.Data[keyOnlyMachines] != "" && !c.onlyMachines:
		delete(stored.Data, keyOnlyMachines)
		return await.Explain("update", stored, c.client.Update(ctx, stored))
	case stored != nil, err != nil:
		return err
	}
	fresh := c.blank()
	claimFormat.Put(&fresh.ObjectMeta)
	fresh.Data = map[string]string{keyUID: c.uid, keyOwner: c.owner}
	if c.onlyMachines {
		fresh.Data[keyOnlyMachines] = "true"
	}
	mark(fresh)
	err := await.Create(ctx, c.client, fresh)
	if apierrors.IsAlreadyExists(err) {
		return await.ErrChanged // the caller would take that error for one about its own object
	}
	return err
}

// setFinished records the id of a run that has succeeded, or with "" that none has.
func (c claim) setFinished(ctx context.Context, id string) error {
	return await.Retry(ctx, func(ctx context.Context) error {
		stored, err := c.find(ctx)
		if stored == nil && err == nil && id != "" {
			// A rerun may have had nothing to write, after somebody deleted the ConfigMap.
			if err = c.take(ctx, func(client.Object) {}); err == nil {
				err = await.ErrChanged
			}
		}
		if stored == nil || stored.Data[keyFinished] == id {
			return err
		}
		stored.Data[keyFinished] = id
		return await.Explain("update", stored, c.client.Update(ctx, stored))
	})
}

// release frees the namespace for another owner.
func (c claim) release(ctx context.Context) error {
	return await.Retry(ctx, func(ctx context.Context) error {
		stored, err := c.find(ctx)
		if isNotOwner(err) {
			return nil // the tear-down has deleted ours, and the next owner has come
		} else if stored == nil {
			return err
		}
		return await.Explain("delete", stored, client.IgnoreNotFound(c.client.Delete(ctx, stored, client.Preconditions{UID: &stored.UID})))
	})
}

func (c claim) blank() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: claimName}}
}
