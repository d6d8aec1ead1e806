package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// FailAfterRestore is a file on a server of the mock cloud. It makes init fail
// once the API server runs and the restore is done.
const FailAfterRestore = "/var/lib/gardenadm/fail-after-restore"

// restoreAddress is where a server's init asks for the restore. standin/gardenadm has it too.
const restoreAddress = "127.0.0.1:7070"

// bootServer starts a server of the mock cloud. ctx lasts until the lab is closed.
func (l *Lab) bootServer(ctx context.Context, name string, userData []byte) (_ *sandbox.Host, stop func() error, _ error) {
	const userDataFile = "/var/lib/cloud/user-data"
	files, err := l.machineImage()
	if err != nil {
		return nil, nil, err
	}
	files[userDataFile], files["/usr/local/lib/gardenadm-control-plane"] = userData, files[gardenadmInImage]
	if files[gardenadmInImage], err = os.ReadFile(l.standIn("gardenadm")); err != nil {
		return nil, nil, err
	}
	options := bareHost(name)
	options.Networks, options.Programs = []*sandbox.Network{l.private}, l.programs
	host, err := startHost(ctx, options, files)
	if err != nil {
		return nil, nil, err
	}
	requests, err := host.Listen(restoreAddress)
	if err != nil {
		return nil, nil, errors.Join(err, host.Close())
	}

	running, powerOff := context.WithCancel(ctx)
	var (
		work     sync.WaitGroup
		restored bool
	)
	work.Go(func() { _, _ = host.Run(running, `"$1" >/var/log/cloud-init-output.log 2>&1`, userDataFile) })
	work.Go(func() { restored = l.serveRestores(running, requests, host) })
	return host, func() error {
		powerOff()
		err := errors.Join(requests.Close(), host.Close())
		work.Wait()
		if restored && ctx.Err() == nil {
			err = errors.Join(err, l.dropRestored(ctx))
		}
		return err
	}, nil
}

// serveRestores answers the stand-in init until the listener is closed, and reports
// whether it has asked. A request is a line with the directory of the manifests.
func (l *Lab) serveRestores(ctx context.Context, requests net.Listener, machine *sandbox.Host) (asked bool) {
	for ; ; asked = true {
		conn, err := requests.Accept()
		if err != nil {
			return asked
		}
		dir, err := bufio.NewReader(conn).ReadString('\n')
		if err == nil {
			err = l.restore(ctx, machine, strings.TrimSpace(dir))
		}
		if err != nil {
			fmt.Fprint(conn, err)
		} else {
			fmt.Fprint(conn, "done")
		}
		_ = conn.Close()
	}
}
