package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	tokenapi "k8s.io/cluster-bootstrap/token/api"
	tokenutil "k8s.io/cluster-bootstrap/token/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// KubeadmJoinGroup is the group whose tokens kubeadm allows to join a cluster that it has made.
const KubeadmJoinGroup = "system:bootstrappers:kubeadm:default-node-token"

// JoinToken is a bootstrap token, with which a kubelet asks for its first
// certificate. Its secret part is given out only by [JoinToken.Kubeconfig], so
// a JoinToken is safe to print or log.
type JoinToken struct {
	// ID is the public part. The cluster knows the token's holder as system:bootstrap:<ID>.
	ID string

	// token is a function, since fmt and loggers would show a string field.
	token func() string
}

// NewJoinToken stores a new token in the cluster, which accepts it for lifetime.
// Its holder is in the group system:bootstrappers and in groups, each of which
// must start with "system:bootstrappers:". The client needs the right to create
// Secrets in kube-system.
//
// Whoever holds the token can join the cluster as a node. Keep lifetime short,
// and call [JoinToken.Revoke] once the machine has joined.
func NewJoinToken(ctx context.Context, c client.Writer, lifetime time.Duration, groups ...string) (JoinToken, error) {
	if c == nil {
		return JoinToken{}, fmt.Errorf("make a join token: %w", errNoClient)
	}
	if lifetime <= 0 {
		return JoinToken{}, fmt.Errorf("make a join token: its lifetime is %s, and must be positive", lifetime)
	}
	for _, group := range groups {
		if err := tokenutil.ValidateBootstrapGroupName(group); err != nil {
			return JoinToken{}, fmt.Errorf("make a join token: %w", err)
		}
	}
	token, err := tokenutil.GenerateBootstrapToken()
	if err != nil {
		return JoinToken{}, fmt.Errorf("make a join token: %w", err)
	}
	id, secretPart, _ := strings.Cut(token, ".")
	t := JoinToken{ID: id, token: func() string { return token }}

	secret := t.secret()
	secret.Type = tokenapi.SecretTypeBootstrapToken
	secret.Data = map[string][]byte{
		tokenapi.BootstrapTokenIDKey:               []byte(id),
		tokenapi.BootstrapTokenSecretKey:           []byte(secretPart),
		tokenapi.BootstrapTokenExpirationKey:       []byte(time.Now().Add(lifetime).UTC().Format(time.RFC3339)),
		tokenapi.BootstrapTokenExtraGroupsKey:      []byte(strings.Join(groups, ",")),
		tokenapi.BootstrapTokenUsageAuthentication: []byte("true"),
	}
	err = await.Retry(ctx, func(ctx context.Context) error {
		err := c.Create(ctx, secret.DeepCopy())
		if apierrors.IsAlreadyExists(err) {
			return nil // the name is random, so an earlier attempt has succeeded and its answer was lost
		}
		// A webhook's refusal may quote what it was sent.
		return await.Explain("create", secret, safetext.Secrets{secretPart}.Error(err))
	})
	if err != nil {
		return JoinToken{}, err
	}
	return t, nil
}

// Kubeconfig returns a kubeconfig that logs in with the token. It takes the API
// server's address and CA from cluster, and none of its credentials. Write it to a
// file that only root can read, for the kubelet's --bootstrap-kubeconfig or for
// kubeadm's discovery.file.
func (t JoinToken) Kubeconfig(cluster *rest.Config) ([]byte, error) {
	if t.token == nil {
		return nil, errors.New("the join token is empty: make it with NewJoinToken")
	}
	if cluster == nil || cluster.Host == "" || len(cluster.CAData) == 0 {
		return nil, errors.New("a kubeconfig for a join token needs the cluster's Host and CAData")
	}
	const name = "join"
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: t.token()}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: cluster.Host, TLSServerName: cluster.ServerName, CertificateAuthorityData: cluster.CAData,
		}},
	})
}

// Revoke deletes the token from the cluster. It is safe to repeat, and does nothing
// for the zero value.
func (t JoinToken) Revoke(ctx context.Context, c client.Writer) error {
	if t.ID == "" {
		return nil
	}
	if c == nil {
		return fmt.Errorf("revoke the join token %s: %w", t.ID, errNoClient)
	}
	return await.Retry(ctx, func(ctx context.Context) error {
		return await.Explain("delete", t.secret(), client.IgnoreNotFound(c.Delete(ctx, t.secret())))
	})
}

func (t JoinToken) secret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: tokenutil.BootstrapTokenSecretName(t.ID)}}
}
