package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	// apiServerManifest is where kubeadm and gardenadm put the API server's static Pod.
	apiServerManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	readyzTimeout     = 10 * time.Second
)

// ErrNeedsCheck says that [Reboot] cannot tell when a machine's control plane is back,
// so the caller has to pass [WaitFor].
var ErrNeedsCheck = errors.New("a check is needed to tell when it is back")

// Reboot restarts the machines of c one at a time, as [Each] with AtOnce(1) would.
// A machine is done when we have logged in again and, if it has kube-apiserver as a
// static Pod, that API server answers /readyz, which covers its etcd. The check of
// [WaitFor] comes after that.
//
// Unless [KeepGoing] is set, no machine is restarted while another is down or has an
// API server that is not ready, even if [Only] names a single one. Several machines
// with another kind of control plane, such as k3s or an etcd of its own, need WaitFor
// ([ErrNeedsCheck]). A machine on which init is running is never restarted.
func Reboot(ctx context.Context, c Config, options ...EachOption) error {
	r := newRoll(nil, append([]EachOption{AtOnce(1)}, options...)...)
	r.work, r.ready = r.reboot, apiServerReady
	return r.logInAndRun(ctx, c)
}

func (r *roll) reboot(ctx context.Context, v visit) error {
	bounded, cancel := context.WithTimeout(ctx, r.waitTimeout)
	defer cancel()
	root := v.conn.Sudo()
	if err := r.checkRebootable(bounded, root); err != nil {
		return fmt.Errorf("it was not restarted: %w", err)
	}
	flow.Status(ctx, "restarting "+v.machine.Name)
	if err := root.Reboot(bounded); errors.Is(bounded.Err(), context.DeadlineExceeded) && err != nil {
		return fmt.Errorf("it is not back after %s: %w", r.waitTimeout, err)
	} else if err != nil {
		return err
	}
	flow.Status(ctx, v.machine.Name+" is back; waiting for its API server, if it has one")
	return waitUntil(ctx, "it has restarted, but is not ready", r.waitTimeout, v, apiServerReady)
}

func (r *roll) checkRebootable(ctx context.Context, root *sshtarget.Conn) error {
	if _, init, err := guard.LastInit(ctx, root); err != nil {
		return err
	} else if init.State == sshtarget.JobRunning {
		return errors.New("init is running there; wait for its end")
	}
	if r.check != nil || r.keepGoing || len(r.chosen) == 1 {
		return nil
	}
	if known, err := hasAPIServer(ctx, root); known || err != nil {
		return err
	}
	sign, err := guard.SignOfControlPlane(ctx, root)
	if sign != "" {
		return fmt.Errorf("it says %.300q, and %w\nName that check with %w", sign, ErrNeedsCheck, errs.GoOrTool("bootstrap.WaitFor", "--wait-for"))
	}
	return err
}

func hasAPIServer(ctx context.Context, root *sshtarget.Conn) (bool, error) {
	err := root.Download(ctx, apiServerManifest, io.Discard)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// apiServerReady returns nil if the machine has no API server, or one that is ready.
func apiServerReady(ctx context.Context, v visit) error {
	if has, err := hasAPIServer(ctx, v.conn.Sudo()); !has {
		return err
	}
	config, err := v.connector.AdminRESTConfig(ctx, v.machine.Name)
	if err != nil {
		return err
	}
	config.Timeout = readyzTimeout
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	defer utilnet.CloseIdleConnectionsFor(client.Transport)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(config.Host, "/")+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("its API server does not answer: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("its API server answers /readyz with the status %d", response.StatusCode)
	}
	return nil
}
