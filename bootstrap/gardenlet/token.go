package gardenlet

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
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
)

const (
	tokenLifetime = 24 * time.Hour
	// tokenMargin is what a token must have left to be used again. It covers the
	// image pull and a difference between the clocks.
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
		if token = usableToken(secret, id); token != "" {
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
			return hide(await.Explain("update", secret, garden.Update(ctx, secret)), secretPart(token))
		}
		return hide(await.Explain("create", secret, garden.Create(ctx, secret)), secretPart(token))
	})
	if err != nil {
		return "", err
	}
	return token, nil
}

// usableToken returns the token in secret, or "" if it would not get a gardenlet in.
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

func secretPart(token string) string {
	_, secret, _ := strings.Cut(token, ".")
	return secret
}

// hide takes a secret out of an error's text: a webhook may quote what it was
// sent, plainly or within a longer text in base64.
func hide(err error, secret string) error {
	if err == nil || secret == "" {
		return err
	}
	text := strings.ReplaceAll(err.Error(), secret, "[hidden]")
	// Base64 encodes groups of three bytes, and the secret can start anywhere in one.
	for offset := range 3 {
		part := secret[offset:]
		text = strings.ReplaceAll(text, base64.StdEncoding.EncodeToString([]byte(part[:len(part)/3*3])), "[hidden]")
	}
	if text == err.Error() {
		return err
	}
	return &hiddenError{text: text, cause: err}
}

type hiddenError struct {
	text  string
	cause error
}

func (e *hiddenError) Error() string { return e.text }
func (e *hiddenError) Unwrap() error { return e.cause }
