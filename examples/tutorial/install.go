package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func install(ctx context.Context, config bootstrap.Config, out io.Writer) error {
	conn, err := bootstrap.Run(ctx, config) // Worker, machines, Bastion, logins
	if err != nil {
		return err
	}

	prefixer := sshtarget.NewPrefixer(out) // keeps the machines' lines apart
	err = conn.Each(ctx, func(ctx context.Context, m bootstrap.Machine, host *sshtarget.Conn) error {
		motd := strings.NewReader("Welcome to " + m.Pool + "\n")
		if err := host.Sudo().WriteFile(ctx, "/etc/motd", motd, 0o644); err != nil {
			return err
		}
		cmd, lines := host.Command("cat", "/etc/motd"), prefixer.Writer(m.Name)
		cmd.Stdout = lines
		return errors.Join(cmd.Run(ctx), lines.Close())
	})
	if err != nil {
		return errors.Join(err, conn.Abort(ctx)) // as Close, unless KeepOnFailure is set
	}
	return conn.Close(ctx) // removes the Bastion
}
