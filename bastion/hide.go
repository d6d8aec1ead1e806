package bastion

import (
	"context"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// keyLine matches a full line of a private key's body.
var keyLine = regexp.MustCompile(`(?m)^[A-Za-z0-9+/=]{40,}$`)

// hider takes private keys out of text from elsewhere: a webhook or a cloud API
// may quote what it was sent, plainly or in base64.
type hider struct{ *strings.Replacer }

// hide returns a hider for data that holds private keys.
func hide(data ...[]byte) hider {
	var pairs []string
	for _, d := range data {
		if lines := keyLine.FindAllString(string(d), -1); len(lines) > 0 {
			for _, secret := range append(lines, base64.StdEncoding.EncodeToString(d)) {
				pairs = append(pairs, secret, "[hidden]")
			}
		}
	}
	return hider{strings.NewReplacer(pairs...)}
}

func (h hider) inStatus(ctx context.Context) context.Context {
	return flow.WithStatus(ctx, func(msg string) { flow.Status(ctx, h.Replace(msg)) })
}

// inError keeps err's identity for errors.Is and errors.As.
func (h hider) inError(err error) error {
	if err == nil {
		return nil
	}
	if wait, ok := errors.AsType[*await.WaitError](err); ok {
		wait.LastError = h.Replace(wait.LastError)
	}
	if text := h.Replace(err.Error()); text != err.Error() {
		return &hiddenError{text: text, cause: err}
	}
	return err
}

type hiddenError struct {
	text  string
	cause error
}

func (e *hiddenError) Error() string { return e.text }
func (e *hiddenError) Unwrap() error { return e.cause }

// deleteIf is extension.DeleteIf with the keys hidden that obj holds when it is read.
func deleteIf(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, allowed func() bool) (bool, error) {
	h := hide()
	quiet := flow.WithStatus(ctx, func(msg string) { flow.Status(ctx, h.Replace(msg)) })
	going, err := extension.DeleteIf(quiet, c, obj, func() bool {
		h = hide(obj.Spec.UserData)
		return allowed()
	})
	return going, h.inError(err)
}

// waitDeleted is extension.WaitDeleted with the keys hidden. That wait's debug
// log would bypass the hider, so the status is logged here instead.
func waitDeleted(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, timeout time.Duration) error {
	h, log := hide(obj.Spec.UserData), logr.FromContextOrDiscard(ctx)
	quiet := flow.WithStatus(logr.NewContext(ctx, logr.Discard()), func(msg string) {
		flow.Status(ctx, h.Replace(msg))
		log.V(1).Info("Waiting", "status", h.Replace(msg))
	})
	return h.inError(extension.WaitDeleted(quiet, c, obj, timeout))
}
