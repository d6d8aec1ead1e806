package bastion

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// The runs that share a Bastion list themselves in an annotation, each with one
// of these states. A run that is killed stays in that list. So before a run
// deletes the Bastion, it marks the others as asked, and those that are alive
// set themselves back to active. Unlike a Lease, this needs no common clock and
// no periodic writes.
const (
	userActive  = "active"
	userLeaving = "leaving"
	userAskedBy = "asked by " // followed by the name of the run that asks

	// answerTimeout is how long the other runs have to answer. It is longer than
	// await.Until takes to notice a change when its watch has gone silent.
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

// neededBy returns the name of another run that still needs obj, or "". Every
// listed run counts, unless it is leaving or has left our question unanswered.
// If a third run has asked it since, it counts too, and that third run decides.
func (b *Bastion) neededBy(obj *extensionsv1alpha1.Bastion) string {
	users := usersOf(obj)
	for _, name := range b.otherUsers(obj) {
		if users[name] != userAskedBy+b.holder {
			return name
		}
	}
	return ""
}

// mayDelete reports whether this run should clean up once nobody else uses the
// Bastion. The holder should. So should any other user, if the holder is in the
// list of users and can be asked whether it is alive. If it is missing, the list
// is damaged and the holder may still be at work, so we leave the Bastion alone. We
// also leave one without a holder, which was kept on purpose.
func (b *Bastion) mayDelete(obj *extensionsv1alpha1.Bastion) bool {
	users := usersOf(obj)
	return holderOf(obj) == b.holder || users[b.holder] != "" && users[holderOf(obj)] != ""
}

// isLastUser reports whether this run should clean up now. Call askUsers first.
func (b *Bastion) isLastUser(obj *extensionsv1alpha1.Bastion) bool {
	return b.mayDelete(obj) && b.neededBy(obj) == ""
}

// isListed reports whether obj names this run, as its holder or as a user.
func (b *Bastion) isListed(obj *extensionsv1alpha1.Bastion) bool {
	return holderOf(obj) == b.holder || usersOf(obj)[b.holder] != ""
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
		if now.ResourceVersion == before.ResourceVersion {
			continue // the client reads from a cache that has not seen our question yet
		}
		*obj = *now
		if len(b.otherUsers(obj)) == 0 || b.neededBy(obj) != "" {
			break
		}
	}
	return errs.FromContext(ctx)
}

// keepAnswering watches the Bastion and answers the runs that ask whether this
// one is alive, until ctx ends, stop is called, or the Bastion is deleted. Until
// seen is set, a read that finds no Bastion may come from a stale cache, and
// does not count as a deletion.
func (b *Bastion) keepAnswering(ctx context.Context, seen *atomic.Bool) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var answering sync.WaitGroup
	answering.Go(func() {
		_ = await.Until(ctx, b.client, extension.WaitFor(b.client, resourceAt(b.key), 0), func(ctx context.Context) (await.State, error) {
			existed := seen.Load()
			missing := b.answer(ctx)
			return await.State{Done: existed && missing}, nil
		})
	})
	return func() { cancel(); answering.Wait() }
}

// answer sets this run back to active if another has asked, and reports whether
// the Bastion is missing. A request that fails is left to the next call.
func (b *Bastion) answer(ctx context.Context) (missing bool) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	before := resourceAt(b.key)
	found, err := await.Find(ctx, b.client, before)
	if err != nil {
		return false
	}
	if state := usersOf(before)[b.holder]; state != "" && state != userActive {
		obj := before.DeepCopy()
		setUser(obj, b.holder, userActive)
		_ = await.Patch(ctx, b.client, obj, before)
	}
	return !found
}

// release removes this run from the users of a Bastion that stays, and records
// that the Bastion is to be kept for at least keep. If this run is the holder,
// heir becomes the holder. With an empty heir, the Bastion has none.
func (b *Bastion) release(ctx context.Context, before *extensionsv1alpha1.Bastion, heir string, keep keeping) error {
	if !b.isListed(before) {
		return nil
	}
	obj := before.DeepCopy()
	setKeeping(obj, longer(keepingOf(before), keep))
	setUser(obj, b.holder, "")
	switch {
	case b.isLastUser(before):
		// The runs that are still listed were killed, so remove them too. A killed
		// holder would otherwise stop guests from adding their address for as long
		// as the Bastion is kept.
		delete(obj.Annotations, annotationUsers)
		delete(obj.Annotations, annotationHolder)
	case holderOf(obj) == b.holder && heir == "":
		delete(obj.Annotations, annotationHolder)
	case holderOf(obj) == b.holder:
		obj.Annotations[annotationHolder] = heir
	}
	return await.Patch(ctx, b.client, obj, before)
}
