package promises_test

import (
	"context"
	"errors"
	"net/netip"
	"os"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func install(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, login sshtarget.Config, me netip.Prefix) error {
	conn, err := bootstrap.Run(ctx, bootstrap.Config{
		Client:   c, // real or fake, with bootstrap.AddToScheme in its scheme
		Worker:   worker,
		Bastion:  &bastion.Options{Ingress: []netip.Prefix{me}}, // nil: connect directly
		SSH:      login,                                         // your key, in Signers
		Observer: flow.Progress(os.Stderr),
	})
	if err != nil {
		return err
	}
	err = conn.Each(ctx, func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
		root := host.Sudo()
		if _, err := root.Sync(ctx, os.DirFS("setup"), "/opt/setup", sshtarget.SyncOptions{}); err != nil {
			return err
		}
		return root.Command("sh", "/opt/setup/install.sh").Run(ctx)
	})
	if err != nil {
		return errors.Join(err, conn.Abort(ctx)) // as Close, unless KeepOnFailure is set
	}
	return conn.Close(ctx) // removes the Bastion
}

var _ = It("runs the README's installer on every machine, and leaves no Bastion", func(ctx context.Context) {
	GinkgoT().Chdir(GinkgoT().TempDir())
	Expect(os.Mkdir("setup", 0o700)).To(Succeed())
	Expect(os.WriteFile("setup/install.sh", []byte("true\n"), 0o600)).To(Succeed())
	env := bootstraptest.New(GinkgoT(), bootstraptest.Options{Machines: 2})
	env.Handle("sh /opt/setup/install.sh", bootstraptest.Reply(""))

	Expect(install(ctx, env.Client, env.Config.Worker, env.Config.SSH, env.Config.Bastion.Ingress[0])).To(Succeed())
	Expect(env.Commands()).To(And(HaveLen(2), HaveEach(HaveField("Sudo", true))))
	for _, m := range env.Machines() {
		Expect(m.Files()).To(HaveKeyWithValue("/opt/setup/install.sh", HaveField("Content", "true\n")))
	}
	Expect(bastion.List(ctx, env.Client, "")).To(BeEmpty())
})

var _ = It("shows the flow in the README as the code draws it", func() {
	g := flow.New("bootstrap")
	bootstrap.AddTo(g, bootstrap.Config{Worker: &extensionsv1alpha1.Worker{}, Bastion: &bastion.Options{}})
	Expect(codeIn(read("README.md"), "mermaid")).To(Equal([]string{g.Mermaid()}))
})
