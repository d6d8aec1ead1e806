package landscape

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

const (
	// Only Gardener's main module has the extension CRDs. It is downloaded, and
	// not required, so go.sum cannot vouch for it. Keep it at the version of pkg/apis.
	gardenerModule = "github.com/gardener/gardener@v1.155.2"
	gardenerSum    = "h1:KHfN1aCQDP4Qgsz5Yy7Fjl2CvQHt7HJw1Y74BHIUD00="

	partsEnv = "GARDENBOOT_LANDSCAPE_PARTS"
)

// parts are the paths of what must be built or downloaded outside the sandbox, which has no network.
type parts struct{ CRDs, Manager, Controller string }

// Enter builds machine-controller-manager and our driver, fetches Gardener's
// CRDs, and then calls [sandbox.Enter]. Go's caches make that quick after the
// first time. On an error it prints it and exits with 1.
func Enter() {
	if os.Getenv(partsEnv) == "" {
		if err := prepare(); err != nil {
			fmt.Fprintln(os.Stderr, "landscape:", err)
			os.Exit(1) //nolint:forbidigo // As sandbox.Enter does.
		}
	}
	sandbox.Enter()
}

// EnterTest is [Enter] for TestMain. It does nothing under -short and -list.
func EnterTest() {
	if !sandbox.Skipped() {
		Enter()
	}
}

func prepare() error {
	root, err := tools.Checkout()
	if err != nil {
		return err
	}
	goCommand := func(args ...string) ([]byte, error) {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Stderr = root, os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w: %s", cmd, err, out)
		}
		return bytes.TrimSpace(out), nil
	}

	out, err := goCommand("mod", "download", "-json", gardenerModule)
	if err != nil {
		return err
	}
	var module struct{ Dir, Sum string }
	if err := json.Unmarshal(out, &module); err != nil {
		return err
	}
	if module.Sum != gardenerSum {
		return fmt.Errorf("%s has the checksum %s, and we expect %s", gardenerModule, module.Sum, gardenerSum)
	}
	p := parts{CRDs: filepath.Join(module.Dir, "pkg/component/extensions/crds/assets")}
	// "go tool -n" builds into Go's cache, which test binaries may share, and prints the path.
	for tool, path := range map[string]*string{"machine-controller-manager": &p.Manager, "machine-controller": &p.Controller} {
		if out, err = goCommand("tool", "-n", tool); err != nil {
			return err
		}
		*path = string(out)
	}
	if out, err = json.Marshal(p); err != nil {
		return err
	}
	return os.Setenv(partsEnv, string(out))
}

func loadParts() (p parts, err error) {
	switch encoded := os.Getenv(partsEnv); {
	case encoded == "" || sandbox.Current() == sandbox.Outside:
		return p, errors.New("call landscape.EnterTest in TestMain, or landscape.Enter in main")
	case sandbox.Current() == sandbox.Loopback:
		return p, errors.New("its VMs run user data, which needs namespaces; run as root, or allow unprivileged user namespaces")
	default:
		err = json.Unmarshal([]byte(encoded), &p)
		return p, err
	}
}
