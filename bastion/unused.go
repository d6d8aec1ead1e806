package bastion

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// RemoveIfUnused removes a Bastion that was left for a rerun which will not come. It
// does what [Bastion.Close] would at the end of that rerun. So the Bastion stays if
// another run still uses it, if it is kept until [Remove], or if this package did
// not make it. None of these is an error.
func RemoveIfUnused(ctx context.Context, c client.Client, namespace, name string) error {
	b := &Bastion{client: c, options: Options{CleanupTimeout: defaultTimeout}, key: client.ObjectKey{Namespace: namespace, Name: name}, holder: newHolder()}
	b.session, b.hangUp = context.WithCancel(context.Background())
	if err := await.Retry(ctx, func(ctx context.Context) error {
		before := resourceAt(b.key)
		found, err := await.Find(ctx, c, before)
		if keep := keepingOf(before); !found || !extension.Ours(before) || keep != notKept && keep != untilNextRun {
			return err
		}
		if err := format.Check(before); err != nil {
			return err
		}
		if before.DeletionTimestamp != nil {
			b.cleanup = &cleanup{obj: before} // Close then only waits
			return nil
		}
		obj := before.DeepCopy()
		obj.Annotations[annotationHolder] = b.holder
		setUser(obj, b.holder, userActive)
		setKeeping(obj, notKept)
		b.claimed = true
		return await.Patch(ctx, c, obj, before)
	}); err != nil {
		return fmt.Errorf("remove %s: %w", b.name(), err)
	}
	return b.Close(ctx)
}
