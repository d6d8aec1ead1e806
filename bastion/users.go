package bastion

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/ctxerr"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// The runs that share a Bastion list themselves on it. A killed run stays in that
// list, so before a run deletes the Bastion it marks the others as asked, and
// those that are alive set themselves back to active. Unlike a lease this needs
// no common clock, and no write while nobody leaves.
const (
	userActive  = "active"
	userLeaving = "leaving"
	userAskedBy = "asked by " // followed by the name of the run that asks

	// answerTimeout is longer than await.Until takes to notice a change if its watch is silent.
	answerTimeout = 5 * time.Second
)

// usersOf returns the state of each run that uses obj, by its name. A damaged
// list counts as empty.
func usersOf(obj *extensionsv1alpha1.Bastion) map[string]string {
	var users map[string]string
	_ = json.Unmarshal([]byte(obj.Annotations[annotationUsers]), &users)
	return users
}

// setUser records a run's state in obj. The empty state removes the run.
func setUser(obj *extensionsv1alpha1.Bastion, name, state string) {
	users := map[string]string{}
	maps.Copy(users, usersOf(obj))
	users[name] = state
	if state == "" {
		delete(users, name)
	}
	encoded, _ := json.Marshal(users) // strings cannot fail
	obj.Annotations[annotationUsers] = string(encoded)
	if len(users) == 0 {
		delete(obj.Annotations, annotationUsers)
	}
}

// otherUsers returns the other runs that are not leaving, sorted.
func (b *Bastion) otherUsers(obj *extensionsv1alpha1.Bastion) []string {
	users := usersOf(obj)
	maps.DeleteFunc(users, func(name, state string) bool { return name == b.holder || state == userLeaving })
	return slices.Sorted(maps.Keys(users))
}

// neededBy returns a run for which obj must stay, or "". That is any but those
// that have not answered us. If a third run has asked since, that one decides.
func (b *Bastion) neededBy(obj *extensionsv1alpha1.Bastion) string {
	users := usersOf(obj)
	for _, name := range b.otherUsers(obj) {
		if users[name] != userAskedBy+b.holder {
			return name
		}
	}
	return ""
}

// mayDelete reports whether this run has to delete obj if it is the last user.
// A kept Bastion has no holder. A holder that is not among the users is from a
// release that does not answer, so it may be alive.
func (b *Bastion) mayDelete(obj *extensionsv1alpha1.Bastion) bool {
	users := usersOf(obj)
	return holderOf(obj) == b.holder || users[b.holder] != "" && users[holderOf(obj)] != ""
}

// askUsers asks the other users whether they are alive, and rereads obj until
// one has answered or the time is up. Call it inside [await.Retry]: starting
// over after an outage gives them their full time.
func (b *Bastion) askUsers(ctx context.Context, obj *extensionsv1alpha1.Bastion) error {
	others := b.otherUsers(obj)
	if len(others) == 0 {
		return nil
	}
	flow.Status(ctx, "asking whether another run still uses the Bastion")
	before := obj.DeepCopy()
	for _, name := range others {
		setUser(obj, name, userAskedBy+b.holder)
	}
	if usersOf(obj)[b.holder] != "" {
		setUser(obj, b.holder, userLeaving)
	}
	if err := await.Patch(ctx, b.client, obj, before); err != nil {
		return err
	}
	const pause = 200 * time.Millisecond
	for range answerTimeout / pause {
		await.Sleep(ctx, pause)
		now := resourceAt(b.key)
		if found, err := await.Find(ctx, b.client, now); err != nil {
			return err
		} else if !found || now.UID != obj.UID {
			return await.ErrChanged
		}
		*obj = *now
		if len(b.otherUsers(obj)) == 0 || b.neededBy(obj) != "" {
			break
		}
	}
	return ctxerr.Cause(ctx)
}

// keepAnswering tells each run that asks that this one is alive, until ctx ends,
// stop is called, or this run is no longer listed on the Bastion.
func (b *Bastion) keepAnswering(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var answering sync.WaitGroup
	answering.Go(func() {
		_ = await.Until(ctx, b.client, extension.WaitFor(b.client, resourceAt(b.key), 0), func(ctx context.Context) (await.State, error) {
			return await.State{Done: !b.answer(ctx)}, nil
		})
	})
	return func() { cancel(); answering.Wait() }
}

// answer sets this run back to active, and reports whether it may still be listed.
// A request that fails is left to the next call.
func (b *Bastion) answer(ctx context.Context) (listed bool) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	before := resourceAt(b.key)
	if _, err := await.Find(ctx, b.client, before); err != nil {
		return true
	}
	state := usersOf(before)[b.holder]
	if state != "" && state != userActive {
		obj := before.DeepCopy()
		setUser(obj, b.holder, userActive)
		_ = await.Patch(ctx, b.client, obj, before)
	}
	return state != ""
}

// release takes this run off a Bastion that stays. If it is the holder, heir
// becomes that; with an empty heir, the Bastion is kept.
func (b *Bastion) release(ctx context.Context, before *extensionsv1alpha1.Bastion, heir string) error {
	if holderOf(before) != b.holder && usersOf(before)[b.holder] == "" {
		return nil
	}
	obj := before.DeepCopy()
	setUser(obj, b.holder, "")
	if holderOf(obj) == b.holder {
		obj.Annotations[annotationHolder] = heir
		if heir == "" {
			delete(obj.Annotations, annotationHolder)
		}
	}
	return await.Patch(ctx, b.client, obj, before)
}
