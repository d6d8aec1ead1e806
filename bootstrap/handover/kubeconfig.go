package handover

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/atomicfile"
	"github.com/gardenboot/gardenboot/internal/await"
)

// kubeconfigName is the name of the Secret and of its key, as with gardenadm.
const kubeconfigName = "kubeconfig"

// FetchKubeconfig reads the kubeconfig from the chosen machine and stores it,
// unchanged, in the Secret "kubeconfig" beside the Worker and then in
// [Config.KubeconfigFile]. One that [bootstrap.Connector.RESTConfig] refuses is
// stored nowhere.
func (s *Steps) FetchKubeconfig(ctx context.Context, conn *bootstrap.Connector) ([]byte, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	root, record, err := s.connect(ctx, conn)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	kubeconfig, err := root.ReadFile(ctx, s.config.Init.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("fetch the kubeconfig (init: %s): %w", record.Init, err)
	}
	if _, err := conn.RESTConfig(ctx, record.Machine, kubeconfig); err != nil {
		return nil, err
	}
	if err := s.apply(ctx, &corev1.Secret{ObjectMeta: s.meta(kubeconfigName), Data: map[string][]byte{kubeconfigName: kubeconfig}}); err != nil {
		return nil, err
	}
	if file := s.config.KubeconfigFile; file != "" {
		if err := atomicfile.Write(file, kubeconfig); err != nil {
			return nil, fmt.Errorf("%w; the kubeconfig is in the Secret %s/%s", err, s.namespace, kubeconfigName)
		}
	}
	return kubeconfig, nil
}

// Kubeconfig returns what [Steps.FetchKubeconfig], or gardenadm, has stored in
// namespace, or [ErrNotFound]. It needs no machine. The server that it names may
// be reachable only through [bootstrap.Connector.RESTConfig].
func Kubeconfig(ctx context.Context, c client.Reader, namespace string) ([]byte, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: kubeconfigName}}
	if err := await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, c, secret) }); err != nil && !await.Absent(err) {
		return nil, err
	}
	if len(secret.Data[kubeconfigName]) == 0 {
		return nil, fmt.Errorf("the kubeconfig in the Secret %s/%s: %w; it is stored when init has succeeded", namespace, kubeconfigName, ErrNotFound)
	}
	return secret.Data[kubeconfigName], nil
}
