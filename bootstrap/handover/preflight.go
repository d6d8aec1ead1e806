package handover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// preflightTimeout bounds a check that asks the cluster or DNS.
const preflightTimeout = phase.CheckTimeout

// Preflight finds what would make a later step fail, and writes nothing: what
// [bootstrap.Preflight] finds, a missing Cluster, Secret or CRD, unreadable
// manifests, a KubeconfigFile that cannot be written, a Worker or Infrastructure
// that differs and may not be changed, a Shoot that may be running already, and a
// Worker or Shoot with which gardenadm init would replace the machine or lock
// us out.
func (s *Steps) Preflight(ctx context.Context) error {
	var phases phase.Run
	Bind(&phases, new(*s.config))
	return phases.Preflight(ctx)
}

func (s *Steps) checkResourcesReadable(ctx context.Context) error {
	for _, obj := range s.config.resources() {
		if _, err := await.Find(ctx, s.client, await.Blank(obj)); err != nil {
			return err
		}
	}
	return nil
}

// checkEarlierRuns compares the Config with what the cluster holds already.
func (s *Steps) checkEarlierRuns(ctx context.Context) error {
	if err := s.checkChanges(ctx); err != nil {
		return err
	}
	record, err := guard.ReadRecord(ctx, s.client, s.namespace)
	if err != nil {
		return err
	}
	deployed := await.Blank(s.config.Bootstrap.Worker)
	exists, err := s.find(ctx, deployed)
	switch {
	case err != nil:
		return err
	case record != nil && !exists:
		return flow.Permanent(fmt.Errorf("%s was chosen for init, but %w with its Worker: finish the tear-down %w, or: kubectl delete -n %s configmap %s",
			recordOf(record).Machine, bootstrap.ErrMachineGone, errs.GoOrTool("with Destroy", "with down --all"), s.namespace, recordName))
	case record != nil && record.Data[guard.KeyTearDown] != "":
		return errTearingDown
	}
	// The checks below protect the start of init. While it runs, or after it has
	// succeeded, a refusal would only keep us from fetching the kubeconfig.
	mayStart := record == nil || recordOf(record).Init == InitPending || recordOf(record).Init == InitFailed && s.config.Init.mayRetry()
	if mayStart && extension.Migrating(deployed) {
		if err := s.checkDeployed(ctx); err != nil {
			return err
		}
	}
	return s.checkNeeds(ctx, mayStart, record != nil)
}

// checkNeeds finds the Cluster and the Secrets that the run refers to, and checks
// the Cluster's Shoot if this run may start init.
func (s *Steps) checkNeeds(ctx context.Context, mayStart, machineChosen bool) error {
	var missing []error
	for _, need := range s.needs() {
		found := need.object
		if i := slices.IndexFunc(s.config.Companions, sameAs(found)); i >= 0 && (found.GetNamespace() == s.namespace || clusterScoped(found)) {
			found = s.config.Companions[i]
		} else if err := await.Get(ctx, s.client, found); await.Gone(err) {
			missing = append(missing, fmt.Errorf("%s needs %s, which is neither among the companions nor in the cluster", need.by, await.Name(need.object)))
			continue
		} else if err != nil {
			return err
		}
		if cluster, ok := found.(*extensionsv1alpha1.Cluster); ok && mayStart {
			missing = append(missing, s.config.checkForGardenadm(cluster), s.checkShootUID(ctx))
			if !machineChosen {
				missing = append(missing, s.config.checkPoolsForInit(cluster))
			}
		}
		if secret, ok := found.(*corev1.Secret); ok && need.key != "" && len(secret.Data[need.key]) == 0 && secret.StringData[need.key] == "" {
			missing = append(missing, fmt.Errorf("%s needs the key %q of %s, which is missing or empty", need.by, need.key, await.Name(secret)))
		}
	}
	return errors.Join(missing...)
}

// need is an object without which an extension would wait or fail.
type need struct {
	by     string
	object client.Object
	key    string // of a Secret
}

func (s *Steps) needs() []need {
	worker := s.config.Bootstrap.Worker
	needs := []need{{by: await.Name(worker), object: &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}}}
	credentials := s.config.credentials()
	for _, by := range slices.Sorted(maps.Keys(credentials)) {
		ref := credentials[by]
		needs = append(needs, need{by: by, object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}})
	}
	for _, pool := range worker.Spec.Pools {
		if ref := pool.UserDataSecretRef; ref.Name != "" && ref.Name != userDataName {
			needs = append(needs, need{by: fmt.Sprintf("the pool %q", pool.Name), object: &corev1.Secret{ObjectMeta: s.meta(ref.Name)}, key: ref.Key})
		}
	}
	return needs
}
