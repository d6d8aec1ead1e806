package bastion_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func ExampleOpen() {
	uptime := func(ctx context.Context, c client.Client, machineKey ssh.Signer) (out []byte, err error) {
		b, err := bastion.Open(ctx, c, bastion.Options{
			Name: "debug", Namespace: "shoot--garden--root", Type: "aws",
			Ingress: []netip.Prefix{netip.MustParsePrefix("203.0.113.7/32")},
		})
		if err != nil {
			return nil, err
		}
		defer func() {
			leave := b.Close
			if err != nil {
				leave = b.Abort // heeds KeepOnFailure
			}
			err = errors.Join(err, leave(ctx))
		}()

		conn, err := sshtarget.Wait(ctx, sshtarget.Target{Name: "cp-0", Addrs: []string{"ip-10-250-0-7.ec2.internal"}}, sshtarget.Config{
			User: "gardener", Signers: []ssh.Signer{machineKey}, HostKeys: sshtarget.KnownHostsFile("known_hosts"), Via: b,
		})
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		return conn.Command("uptime").Output(ctx)
	}
	_ = uptime
}

func ExampleList() {
	removeOld := func(ctx context.Context, c client.Client) error {
		infos, err := bastion.List(ctx, c, "")
		for _, info := range infos {
			// Once an irreplaceable one is gone, there is no way to its machines.
			if time.Since(info.Created) > 24*time.Hour && !info.Irreplaceable {
				err = errors.Join(err, bastion.Remove(ctx, c, info.Namespace, info.Name))
			}
		}
		return err
	}
	_ = removeOld
}

// Wrong options are found without a cluster.
func ExampleNew() {
	_, err := bastion.New(fake.NewFakeClient(), bastion.Options{
		Name: "debug", Namespace: "shoot--garden--root", Type: "gcp", Ingress: []netip.Prefix{netip.MustParsePrefix("2001:db8::/64")},
	})
	fmt.Println(err)
	// Output:
	// configure Bastion shoot--garden--root/debug: Ingress[0]: 2001:db8::/64: the provider gcp takes no IPv6 range; give an IPv4 one
}

// This lets OpenSSH jump through a Bastion that a run has kept.
func ExampleReadAccess() {
	jumpHost := func(ctx context.Context, c client.Client) (string, error) {
		access, err := bastion.ReadAccess(ctx, c, "shoot--garden--root", "debug")
		if err != nil {
			return "", err
		}
		if err := os.WriteFile("bastion.key", access.ClientKey, 0o600); err != nil {
			return "", err
		}
		return fmt.Sprintf("Host bastion\n HostName %s\n Port %d\n User %s\n IdentityFile bastion.key\n", access.Host, access.Port, access.User), nil
	}
	_ = jumpHost
}
