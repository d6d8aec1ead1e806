package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func install(ctx context.Context, config bootstrap.Config, out io.Writer) (err error) {
	conn, err := bootstrap.Run(ctx, config) // Worker, machines, Bastion, logins
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }() // removes the Bastion

	prefixer := sshtarget.NewPrefixer(out) // keeps the machines' lines apart
	return conn.Each(ctx, func(ctx context.Context, m bootstrap.Machine, host *sshtarget.Conn) error {
		motd := strings.NewReader("Welcome to " + m.Pool + "\n")
		if err := host.Sudo().WriteFile(ctx, "/etc/motd", motd, 0o644); err != nil {
			return err
		}
		cmd, lines := host.Command("cat", "/etc/motd"), prefixer.Writer(m.Name)
		cmd.Stdout = lines
		return errors.Join(cmd.Run(ctx), lines.Close())
	})
}
