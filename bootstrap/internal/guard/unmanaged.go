package guard

import (
	"context"
	"fmt"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// This file tells a bootstrap cluster from one that Gardener manages, in
// which we could harm other people's Shoots.

// CheckUnmanaged returns an error that wraps refusal if the cluster runs gardenlet or
// gardener-operator, or does not let us see whether it does.
func CheckUnmanaged(ctx context.Context, c client.Reader, refusal error) error {
	for _, name := range []string{constants.DeploymentNameGardenlet, constants.DeploymentNameGardenerOperator} {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: constants.GardenNamespace, Name: name}}
		switch err := await.Get(ctx, c, deployment); {
		case err == nil:
			return fmt.Errorf("the cluster runs %s, so Gardener manages it: check the kubeconfig, or %w", await.Name(deployment), refusal)
		case apierrors.IsForbidden(err):
			return fmt.Errorf("check that Gardener does not manage the cluster (%w): %w", refusal, err)
		case !await.Absent(err):
			return fmt.Errorf("check that Gardener does not manage the cluster: %w", err)
		}
	}
	return nil
}
