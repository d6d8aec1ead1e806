package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/localfile"
)

const (
	// kubeconfigName is the name of the Secret and of its key, as with gardenadm.
	kubeconfigName = "kubeconfig"
	// kubeconfigPathAnnotation, on that Secret, says where on the machine the file is.
	// Without it, as when gardenadm has stored the Secret, the place is usualKubeconfigPath.
	kubeconfigPathAnnotation = "gardenboot/path"
	usualKubeconfigPath      = "/etc/kubernetes/admin.conf"
)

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
	if errors.Is(err, fs.ErrNotExist) && record.Init == InitSucceeded {
		err = flow.Permanent(err)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch the kubeconfig (init: %s): %w", record.Init, err)
	}
	if _, err := conn.RESTConfig(ctx, record.Machine, kubeconfig); err != nil {
		return nil, err
	}
	secret := &corev1.Secret{ObjectMeta: s.meta(kubeconfigName), Data: map[string][]byte{kubeconfigName: kubeconfig}}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, kubeconfigPathAnnotation, s.config.Init.Kubeconfig)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, expectAnnotation, string(s.config.Init.makes()))
	if err := s.apply(ctx, secret); err != nil {
		return nil, err
	}
	if file := s.config.KubeconfigFile; file != "" {
		if err := localfile.Replace(file, kubeconfig); err != nil {
			return nil, fmt.Errorf("%w; the kubeconfig is in the Secret %s/%s", err, s.namespace, kubeconfigName)
		}
	}
	return kubeconfig, nil
}

// Kubeconfig returns what [Steps.FetchKubeconfig], or gardenadm, has stored in
// namespace, or [ErrNotFound]. It needs no machine. The server that it names may
// be reachable only through [bootstrap.Connector.RESTConfig].
func Kubeconfig(ctx context.Context, c client.Reader, namespace string) ([]byte, error) {
	secret, err := readKubeconfigSecret(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	if len(secret.Data[kubeconfigName]) == 0 {
		return nil, fmt.Errorf("the kubeconfig in the Secret %s/%s: %w; it is stored when init has succeeded", namespace, kubeconfigName, ErrNotFound)
	}
	return secret.Data[kubeconfigName], nil
}

// readKubeconfigSecret returns an empty Secret if there is none.
func readKubeconfigSecret(ctx context.Context, c client.Reader, namespace string) (*corev1.Secret, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: kubeconfigName}}
	if err := await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, c, secret) }); err != nil && !await.Absent(err) {
		return nil, err
	}
	return secret, nil
}

// currentKubeconfig reads the kubeconfig from the machine on which init ran, since
// it may have been renewed after we stored it. If that machine is not among conn's,
// or has no such file, it returns the stored one, which may be nil.
func currentKubeconfig(ctx context.Context, c client.Reader, namespace string, conn *bootstrap.Connector) ([]byte, error) {
	secret, err := readKubeconfigSecret(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	machine, kubeconfig, err := readWhereInitRan(ctx, c, namespace, conn, cmp.Or(secret.Annotations[kubeconfigPathAnnotation], usualKubeconfigPath))
	if err != nil {
		return nil, err
	} else if machine == "" {
		return secret.Data[kubeconfigName], nil
	}
	config, err := conn.RESTConfig(ctx, machine, kubeconfig)
	if err != nil {
		return nil, err
	}
	return withToken(kubeconfig, config.BearerToken)
}

// withToken puts token in place of a tokenFile, which exists only on the machine.
func withToken(kubeconfig []byte, token string) ([]byte, error) {
	file, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, errors.New("the kubeconfig cannot be read") // the parser's message can quote a credential
	}
	changed := false
	for _, user := range file.AuthInfos {
		if user.TokenFile != "" {
			user.Token, user.TokenFile, changed = token, "", true
		}
	}
	if !changed {
		return kubeconfig, nil
	}
	return clientcmd.Write(*file)
}
