package bootstrap_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// What an installer has at hand.
var (
	cluster  client.Client
	manifest *extensionsv1alpha1.Worker
	loginKey ssh.Signer
)

func ExampleRun() {
	install := func(ctx context.Context) error {
		conn, err := bootstrap.Run(ctx, bootstrap.Config{
			Client:   cluster,
			Worker:   manifest,
			Bastion:  &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix("203.0.113.7/32")}},
			SSH:      sshtarget.Config{Signers: []ssh.Signer{loginKey}},
			Observer: flow.Progress(os.Stderr),
		})
		if err != nil {
			return err
		}
		err = conn.Each(ctx, func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
			return host.Sudo().Command("systemctl", "is-active", "containerd").Run(ctx)
		})
		if err != nil {
			return errors.Join(err, conn.Abort(ctx)) // as Close, unless KeepOnFailure is set
		}
		return conn.Close(ctx)
	}
	if err := install(context.Background()); err != nil {
		log.Print(err)
	}
}

func ExampleRun_wrongConfig() {
	_, err := bootstrap.Run(context.Background(), bootstrap.Config{})
	fmt.Println(errors.Unwrap(err))
	// Output:
	// invalid bootstrap.Config:
	//   Client: is required
	//   Worker: is required, unless Static lists machines
	//   SSH.Signers: needs at least one key; see sshtarget.ParseKey
}

func ExampleAddTo() {
	g := flow.New("installer")
	infrastructure := g.Add(flow.Task{Name: "Deploy Infrastructure", Run: func(context.Context) error { return nil }})
	conn, connected := bootstrap.AddTo(g, bootstrap.Config{
		Client:  cluster,
		Bastion: &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix("203.0.113.7/32")}},
		SSH:     sshtarget.Config{Signers: []ssh.Signer{loginKey}},
		Prepare: func(_ context.Context, c *bootstrap.Config) error {
			c.Worker = manifest // by now with the Infrastructure's status in it
			return nil
		},
	}, infrastructure)
	g.Add(flow.Task{Name: "Init", After: []flow.ID{connected}, Run: func(ctx context.Context) error {
		host, err := conn.Connect(ctx, conn.Machines()[0].Name)
		if err != nil {
			return err
		}
		return host.Sudo().Command("/opt/bin/gardenadm", "init").Run(ctx)
	}})

	for _, step := range g.Plan() {
		fmt.Println(step.Stage, step.Name)
	}
	// Output:
	// 0 Deploy Infrastructure
	// 1 Preflight
	// 2 Deploy Worker
	// 3 Wait for Worker
	// 3 Deploy Bastion
	// 4 Wait for machines
	// 4 Log in to bastion
	// 5 Log in to machines
	// 6 Init
}
