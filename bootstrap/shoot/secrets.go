package shoot

import (
	"context"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"github.com/gardener/gardener/pkg/utils/secrets"
	secretsmanager "github.com/gardener/gardener/pkg/utils/secrets/manager"
	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"github.com/gardenboot/gardenboot/flow"
)

// generateClusterCA makes the CA that signs the certificate of
// gardener-resource-manager, or finds that of an earlier run.
func (p *preparation) generateClusterCA(ctx context.Context) (err error) {
	p.secrets, err = secretsmanager.New(ctx, logr.Discard(), clock.RealClock{}, p.client,
		constants.SecretManagerIdentitySelfHostedShoot, secretsmanager.WithNamespaces(p.namespace()))
	if err != nil {
		return err
	}
	return p.generateCA(ctx, constants.SecretNameCACluster, "kubernetes")
}

// generateSecrets makes the other CAs and the SSH key pair, or finds those of an
// earlier run.
func (p *preparation) generateSecrets(ctx context.Context) error {
	flow.Status(ctx, "making keys")
	group, ctx := errgroup.WithContext(ctx)
	for name, commonName := range map[string]string{
		constants.SecretNameCAClient:               "kubernetes-client",
		constants.SecretNameCAETCD:                 "etcd",
		constants.SecretNameCAETCDPeer:             "etcd-peer",
		constants.SecretNameCAFrontProxy:           "front-proxy",
		constants.SecretNameCAIstioBasicAuthServer: "istio-basic-auth-server",
		constants.SecretNameCAKubelet:              "kubelet",
		constants.SecretNameCAMetricsServer:        "metrics-server",
	} {
		group.Go(func() error { return p.generateCA(ctx, name, commonName) })
	}
	group.Go(func() error {
		pair, err := p.secrets.Generate(ctx, &secrets.RSASecretConfig{Name: constants.SecretNameSSHKeyPair, Bits: 4096, UsedForSSH: true},
			secretsmanager.Persist(), secretsmanager.Rotate(secretsmanager.KeepOld))
		if err == nil {
			p.publicKey = pair.Data[secrets.DataKeySSHAuthorizedKeys]
		}
		return err
	})
	return group.Wait()
}

// generateCA makes one CA. It reaches the new cluster in the ShootState, and init
// keeps it only if its name and options are as gardenadm has them.
func (p *preparation) generateCA(ctx context.Context, name, commonName string) error {
	options := []secretsmanager.GenerateOption{secretsmanager.Persist(), secretsmanager.Rotate(secretsmanager.KeepOld)}
	if name != constants.SecretNameCAClient {
		options = append(options, secretsmanager.IgnoreConfigChecksumForCASecretName())
	}
	_, err := p.secrets.Generate(ctx, &secrets.CertificateSecretConfig{Name: name, CommonName: commonName, CertType: secrets.CACert}, options...)
	return err
}
