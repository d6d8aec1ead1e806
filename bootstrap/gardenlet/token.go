package gardenlet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	tokenapi "k8s.io/cluster-bootstrap/token/api"
	tokenutil "k8s.io/cluster-bootstrap/token/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

const (
	tokenLifetime = 24 * time.Hour
	// tokenMargin is how long an existing token must still be valid for us to
	// reuse it. That leaves time for the image pull, and for clocks that differ.
	tokenMargin = time.Hour
)

// ensureToken returns the gardenlet's bootstrap token, and replaces one that is
// about to expire. Its ID and description are those that Gardener's authorizer
// and admission derive from the Gardenlet.
func ensureToken(ctx context.Context, garden client.Client, gardenlet client.ObjectKey) (token string, err error) {
	sum := sha256.Sum256([]byte(gardenlet.Namespace + "--" + strings.TrimPrefix(gardenlet.Name, selfHostedPrefix)))
	id := hex.EncodeToString(sum[:])[:tokenapi.BootstrapTokenIDBytes]
	description := fmt.Sprintf("A bootstrap token for the Gardenlet for seedmanagement.gardener.cloud/v1alpha1.Gardenlet resource %s.", gardenlet)

	err = await.Retry(ctx, func(ctx context.Context) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: tokenutil.BootstrapTokenSecretName(id)}}
		exists, err := find(ctx, garden, secret)
		if err != nil {
			return err
		}
		if exists && (secret.Type != tokenapi.SecretTypeBootstrapToken || string(secret.Data[tokenapi.BootstrapTokenDescriptionKey]) != description) {
			return fmt.Errorf("%s has the name that Gardener derives from this Gardenlet, but was made for something else: delete it, or rename the Gardenlet", await.Name(secret))
		}
		token = usableToken(secret, id)
		if token != "" {
			return nil
		}

		random, err := tokenutil.GenerateBootstrapToken()
		if err != nil {
			return err
		}
		token = tokenutil.TokenFromIDAndSecret(id, secretPart(random))
		secret.Type = tokenapi.SecretTypeBootstrapToken
		secret.Data = map[string][]byte{
			tokenapi.BootstrapTokenIDKey:               []byte(id),
			tokenapi.BootstrapTokenSecretKey:           []byte(secretPart(token)),
			tokenapi.BootstrapTokenDescriptionKey:      []byte(description),
			tokenapi.BootstrapTokenExpirationKey:       []byte(time.Now().Add(tokenLifetime).UTC().Format(time.RFC3339)),
			tokenapi.BootstrapTokenUsageAuthentication: []byte("true"),
			tokenapi.BootstrapTokenUsageSigningKey:     []byte("true"),
		}
		if exists {
			return hide(token, await.Explain("update", secret, garden.Update(ctx, secret)))
		}
		return hide(token, await.Explain("create", secret, garden.Create(ctx, secret)))
	})
	return token, err
}

// usableToken returns the token in secret, or "" if it is malformed or about to expire.
func usableToken(secret *corev1.Secret, id string) string {
	field := func(key string) string { return string(secret.Data[key]) }
	token := tokenutil.TokenFromIDAndSecret(id, field(tokenapi.BootstrapTokenSecretKey))
	expiry, err := time.Parse(time.RFC3339, field(tokenapi.BootstrapTokenExpirationKey))
	if err != nil || time.Until(expiry) < tokenMargin || !tokenutil.IsValidBootstrapToken(token) ||
		field(tokenapi.BootstrapTokenIDKey) != id || field(tokenapi.BootstrapTokenUsageAuthentication) != "true" {
		return ""
	}
	return token
}

// hide takes a token out of an error's text: a webhook may quote what it was sent.
func hide(token string, err error) error { return safetext.Secrets{secretPart(token)}.Error(err) }

func secretPart(token string) string {
	_, secret, _ := strings.Cut(token, ".")
	return secret
}
