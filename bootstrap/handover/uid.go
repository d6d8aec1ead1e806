package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// This file makes the extensions in the bootstrap cluster and gardenadm init agree on
// the Shoot's status.uid. It names the backup bucket, so no two Shoots may share it.
// It can also enter a pool's hash, so it must not change under a machine. It is
// stored where the extensions read it: in the Shoot of the Cluster.

// shootUIDPath is where init looks for the UID if the Shoot's manifest has none.
const shootUIDPath = "/var/lib/gardenadm/shoot-uid"

// shootUIDs is what a run knows of the UID.
type shootUIDs struct {
	// given is the caller's, and stored is the deployed Cluster's. Both may be empty.
	given, stored types.UID
	// inUse says that something was made in the cloud, or that the Cluster is
	// somebody else's. We then add no UID where there is none.
	inUse bool
	// inHash says that machines are replaced if the UID changes.
	inHash bool
}

func (s *Steps) shootUIDs(ctx context.Context) (uids shootUIDs, err error) {
	wanted, err := s.cluster(ctx)
	if err != nil {
		return uids, err
	}
	deployed := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
	if err := await.IgnoreGone(s.get(ctx, deployed)); err != nil {
		return uids, err
	}
	shoots, err := s.config.shoots(wanted)
	if err != nil {
		return uids, err
	}
	stored, err := shootIn(deployed)
	if err != nil {
		return uids, err
	}
	uids = shootUIDs{
		given: cmp.Or(shoots[0].Status.UID, shoots[len(shoots)-1].Status.UID), stored: stored.Status.UID, inHash: s.config.uidInHash(stored),
		inUse: deployed.ResourceVersion != "" && !extension.IsOwnCluster(deployed.ObjectMeta) && !extension.IsOwnCluster(wanted.ObjectMeta),
	}
	made := []client.Object{await.Blank(s.config.Bootstrap.Worker)}
	if s.config.Infrastructure != nil {
		made = append(made, await.Blank(s.config.Infrastructure))
	}
	for _, obj := range made {
		err := s.get(ctx, obj)
		if err != nil && !await.Gone(err) {
			return uids, err
		}
		uids.inUse = uids.inUse || err == nil && deployed.ResourceVersion != ""
	}
	return uids, nil
}

// uidInHash reports whether a pool's hash depends on shoot's status.uid. The
// extension prefers a metadata.uid, which init reads from the manifest as we do.
func (c Config) uidInHash(shoot *gardencorev1beta1.Shoot) bool {
	return shoot.UID == "" && c.takeover().UIDInHash.SetInAnyPool(c.Bootstrap.Worker)
}

// pinned reports whether another UID than the stored one would replace a machine.
func (u shootUIDs) pinned() bool { return u.inUse && u.inHash }

// choose returns the UID for the Cluster in namespace.
func (u shootUIDs) choose(namespace string) types.UID {
	// An earlier release stored this one, which all Shoots of the same name would share.
	derived := types.UID(uuid.NewSHA1(uuid.NameSpaceOID, []byte(namespace)).String())
	switch {
	case u.pinned():
		return u.stored
	case u.given != "":
		return u.given
	case u.stored != derived && (u.stored != "" || u.inUse):
		return u.stored
	}
	return types.UID(uuid.NewString())
}

// checkShootUID refuses a manifest whose UID would make init replace the machine.
func (s *Steps) checkShootUID(ctx context.Context) error {
	if !s.config.gardenadmTakesOver() {
		return nil
	}
	uids, err := s.shootUIDs(ctx)
	if err != nil || !uids.pinned() || uids.given == "" || uids.given == uids.stored {
		return err
	}
	return fmt.Errorf("%w: the Shoot's status.uid is %q, but its machines were made under %q, so gardenadm init would replace them\n"+
		"Remove status.uid from the Shoot's manifest", ErrInvalidConfig, uids.given, uids.stored)
}

// addShootUID writes the UID into the Cluster among companions. The Namespace gets it
// only from the package shoot, as other callers may lack the right to change that.
func (s *Steps) addShootUID(ctx context.Context, companions []client.Object) error {
	if !s.config.gardenadmTakesOver() && !s.fromShoot {
		return nil
	}
	uids, err := s.shootUIDs(ctx)
	if err != nil {
		return err
	}
	uid := string(uids.choose(s.namespace))
	if uid == "" {
		return nil // init will make its own
	}
	for _, obj := range companions {
		if cluster, ok := obj.(*extensionsv1alpha1.Cluster); ok {
			var shoot object
			if err := convert(cluster.Spec.Shoot, &shoot); err != nil || shoot == nil {
				return err
			}
			cluster.Spec.Shoot.Object = nil
			if err := convert(overlay(shoot, object{"status": object{"uid": uid}}), &cluster.Spec.Shoot); err != nil {
				return err
			}
		} else if clusterScoped(obj) && s.fromShoot {
			obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{constants.ShootUID: uid}))
		}
	}
	return nil
}

// forgetShootUID is for the end of a tear-down. With the same UID, the next Shoot would
// restore its etcd from the backups of the last.
func (s *Steps) forgetShootUID(ctx context.Context) error {
	return await.Retry(ctx, func(ctx context.Context) error {
		cluster := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
		if found, err := await.Find(ctx, s.client, cluster); !found || !extension.IsOwnCluster(cluster.ObjectMeta) {
			return err
		}
		var shoot object
		if err := convert(cluster.Spec.Shoot, &shoot); err != nil {
			return err
		}
		status, _ := shoot["status"].(object)
		if status["uid"] == nil || status["uid"] == "" {
			return nil
		}
		delete(status, "uid")
		if err := convert(shoot, &cluster.Spec.Shoot); err != nil {
			return err
		}
		return await.Explain("update", cluster, s.client.Update(ctx, cluster))
	})
}

// writeShootUID tells init the stored UID.
func (s *Steps) writeShootUID(ctx context.Context, root *sshtarget.Conn) error {
	if !s.config.gardenadmTakesOver() {
		return nil
	}
	uids, err := s.shootUIDs(ctx)
	if err != nil || uids.stored == "" {
		return err
	}
	record, err := ReadRecord(ctx, s.client, s.namespace)
	if err != nil {
		return err
	}
	// An init that an earlier release started has made its own UID, and perhaps a
	// bucket of that name. Its retry keeps both, unless that would cost the machine.
	if record.Init != InitPending && !uids.inHash {
		if _, err := root.ReadFile(ctx, shootUIDPath); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return root.WriteFile(ctx, shootUIDPath, strings.NewReader(string(uids.stored)), 0o600) // init would take a newline for a part of it
}
