package guard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// maxAttempts bounds the search on a machine that claims to have every job.
const maxAttempts = 1000

// InitJob returns the name of the job for an attempt of init, counted from 1.
// These names are stored on the machine. Each attempt has its own, and none is
// ever removed, so of two runs that both want to retry only one starts a command.
func InitJob(attempt int) string {
	if attempt <= 1 {
		return "handover-init"
	}
	return fmt.Sprint("handover-init-", attempt)
}

// LastInit returns the number and the status of the latest attempt of init. If
// there was none, they are 0 and [sshtarget.JobMissing].
func LastInit(ctx context.Context, root *sshtarget.Conn) (int, sshtarget.JobStatus, error) {
	last := sshtarget.JobStatus{State: sshtarget.JobMissing}
	for attempts := range maxAttempts {
		next, err := root.Job(InitJob(attempts + 1)).Status(ctx)
		if err != nil || next.State == sshtarget.JobMissing {
			return attempts, last, err
		}
		last = next
	}
	return 0, last, fmt.Errorf("%s reports %d attempts of init or more", root.Name(), maxAttempts)
}

// controlPlaneScript fails if a control plane runs, or would after a restart.
const controlPlaneScript = `
	for file in /etc/kubernetes/manifests/*; do
		[ ! -e "$file" ] || { echo "it has the static Pod $file" >&2; exit 1; }
	done
	for file in /proc/[0-9]*/comm; do
		read -r name 2>/dev/null <"$file" || continue
		case $name in kube-apiserver | etcd | k3s-server | k0s | rke2) echo "$name is running" >&2; exit 1 ;; esac
	done`

// Ask returns nil only if no init is running or has succeeded on the machine, and it
// has no control plane and no kubeconfig of a cluster. If it finds one of these, the
// error is [ErrRefused].
func Ask(ctx context.Context, root *sshtarget.Conn) error {
	switch _, init, err := LastInit(ctx, root); {
	case err != nil:
		return err
	case init.State == sshtarget.JobRunning:
		return errs.ForNow(fmt.Errorf("%w: init was started on %s, and is still running", ErrRefused, root.Name()))
	case init.State == sshtarget.JobExited && init.Code == 0:
		return fmt.Errorf("%w: init has succeeded on %s", ErrRefused, root.Name())
	}
	for _, file := range []string{"etc/kubernetes/admin.conf", "etc/kubernetes/kubelet.conf", "var/lib/kubelet/kubeconfig-real"} {
		if _, err := fs.Stat(root.FS(ctx, "/"), file); err == nil {
			return fmt.Errorf("%w: init has not succeeded on %s, but /%s exists", ErrRefused, root.Name(), file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	sign, err := SignOfControlPlane(ctx, root)
	if sign != "" {
		return fmt.Errorf("%w: init has not succeeded on %s, but it says %.300q", ErrRefused, root.Name(), sign)
	}
	return err
}

// SignOfControlPlane returns the machine's words for a static Pod or a control plane's
// process that it has, or "" if it has none.
func SignOfControlPlane(ctx context.Context, root *sshtarget.Conn) (string, error) {
	err := root.Command("sh", remote.CheckArgs("no-control-plane", controlPlaneScript)...).Run(ctx)
	if exit, ok := errors.AsType[*sshtarget.ExitError](err); ok && exit.Code == 1 {
		return cmp.Or(string(bytes.TrimSpace(exit.Stderr)), exit.Error()), nil
	}
	return "", err
}
