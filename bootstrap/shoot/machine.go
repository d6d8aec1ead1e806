package shoot

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/gardener/gardener/imagevector"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig/nodeinit"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig/original/components/rootcertificates"
	imageutils "github.com/gardener/gardener/pkg/utils/imagevector"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// imageOverride is a local file that names other images, for init to use too.
type imageOverride struct {
	variable, remotePath string
	contents             []byte
}

func readImageOverrides() (set []imageOverride, err error) {
	for _, override := range []imageOverride{
		{variable: imageutils.OverrideEnv, remotePath: "/var/lib/gardenadm/imagevector-overwrite.yaml"},
		{variable: imageutils.ComponentOverrideEnv, remotePath: "/var/lib/gardenadm/imagevector-overwrite-components.yaml"},
		{variable: imageutils.OverrideChartsEnv, remotePath: "/var/lib/gardenadm/imagevector-overwrite-charts.yaml"},
	} {
		name := os.Getenv(override.variable)
		if name == "" {
			continue
		}
		if override.contents, err = os.ReadFile(name); err != nil {
			return nil, fmt.Errorf("read $%s: %w", override.variable, err)
		}
		set = append(set, override)
	}
	return set, nil
}

// withMachineTasks adds what gardenadm does on the machine before init. The
// caller's tasks precede the download, so that they can set up a registry mirror.
func (s *source) withMachineTasks(init handover.Init) handover.Init {
	var first, last []handover.Task
	var env []string
	for _, override := range s.overrides {
		env = append(env, override.variable+"="+override.remotePath)
	}
	if len(s.overrides) > 0 {
		first = append(first, handover.Task{Name: "Copy the image overrides", Run: s.copyImageOverrides})
	}
	if bundle := imagevector.ContainersCABundle(); bundle != nil && bundle.Inline != nil {
		first = append(first, handover.Task{Name: "Install the registry's CA", Run: func(ctx context.Context, root *sshtarget.Conn) error {
			return installRegistryCA(ctx, root, []byte(*bundle.Inline))
		}})
	}
	if init.Binary == "" && init.Program() == nodeinit.GardenadmBinaryPath {
		last = append(last, handover.Task{Name: "Download gardenadm", Run: downloadGardenadm})
	}
	init.Before, init.Env = slices.Concat(first, init.Before, last), append(env, init.Env...)
	return init
}

func (s *source) copyImageOverrides(ctx context.Context, root *sshtarget.Conn) error {
	for _, override := range s.overrides {
		if err := root.WriteFile(ctx, override.remotePath, bytes.NewReader(override.contents), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func installRegistryCA(ctx context.Context, root *sshtarget.Conn, bundle []byte) error {
	for _, path := range []string{rootcertificates.PathLocalSSLRegistryCACerts, rootcertificates.PathPKITrustAnchorsRegistryCACerts} {
		if err := root.WriteFile(ctx, path, bytes.NewReader(bundle), 0o644); err != nil {
			return err
		}
	}
	update, err := rootcertificates.RenderUpdateLocalCACertificatesScript()
	if err != nil {
		return err
	}
	if err := root.WriteFile(ctx, rootcertificates.PathUpdateLocalCACertificates, bytes.NewReader(update), 0o744); err != nil {
		return err
	}
	if err := root.Command(rootcertificates.PathUpdateLocalCACertificates).Run(ctx); err != nil {
		return err
	}
	return root.Command("systemctl", "restart", "containerd").Run(ctx)
}

// downloadGardenadm runs the script that the user data has put on the machine.
func downloadGardenadm(ctx context.Context, root *sshtarget.Conn) error {
	image, err := findImage(imagevector.ContainerImageNameGardenadm)
	if err != nil {
		return err
	}
	// The script calls ctr, which may be outside sudo's secure_path.
	if err := root.Command("sh", "-c", remote.WidenPath+`exec "$@"`, "sh", nodeinit.GardenadmPathDownloadScript, image).Run(ctx); err != nil {
		return fmt.Errorf("pull %s (or upload gardenadm with %w): %w", image, errs.GoOrTool("Init.Binary", "--init-binary"), err)
	}
	return nil
}
