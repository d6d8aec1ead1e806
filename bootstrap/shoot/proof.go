package shoot

import (
	"context"
	"encoding/base64"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
)

// secretAdder is a client that adds, to each OperatingSystemConfig that it writes,
// the file with which a machine proves its host key. Gardener's component replaces
// the whole spec, so a write of our own afterwards would leave a moment in which
// the extension renders user data without the file.
type secretAdder struct {
	client.Client
	secret hostproof.Secret
}

func (c secretAdder) Create(ctx context.Context, obj client.Object, options ...client.CreateOption) error {
	c.addTo(obj)
	return c.Client.Create(ctx, obj, options...)
}

// Patch sends a whole OperatingSystemConfig instead. Gardener has computed the patch
// already, so it would take the file out again in every rerun.
func (c secretAdder) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	if _, isConfig := obj.(*extensionsv1alpha1.OperatingSystemConfig); !isConfig {
		return c.Client.Patch(ctx, obj, patch, options...)
	}
	c.addTo(obj)
	return c.Update(ctx, obj)
}

func (c secretAdder) addTo(obj client.Object) {
	if config, ok := obj.(*extensionsv1alpha1.OperatingSystemConfig); ok {
		config.Spec.Files = append(config.Spec.Files, extensionsv1alpha1.File{
			Path: hostproof.File, Permissions: new(int32(0o600)),
			Content: extensionsv1alpha1.FileContent{Inline: &extensionsv1alpha1.FileContentInline{
				Encoding: string(extensionsv1alpha1.B64FileCodecID), Data: base64.StdEncoding.EncodeToString([]byte(c.secret)),
			}},
		})
	}
}
