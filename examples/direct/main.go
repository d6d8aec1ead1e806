// Command direct runs a program on each machine of a Worker, without a bastion.
// The machines need an external address, or else --internal and a VPN.
//
//	direct --kubeconfig FILE --worker FILE --ssh-key FILE [--internal] PROGRAM [ARGUMENT...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "kubeconfig `file` of the bootstrap cluster")
	worker := flag.String("worker", "", "`file` with the Worker's manifest")
	key := flag.String("ssh-key", "", "`file` with the private key that the Worker's user data authorizes")
	internal := flag.Bool("internal", false, "the machines' internal addresses can be reached from here")
	flag.Parse()
	if *kubeconfig == "" || *worker == "" || *key == "" || flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "direct: give --kubeconfig, --worker, --ssh-key and then a program")
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// Config.Bastion stays nil, which is all that a direct connection takes.
	config := bootstrap.Config{Internal: *internal, Observer: flow.Progress(os.Stderr)}
	err := load(&config, *kubeconfig, *worker, *key)
	if err == nil {
		err = runEverywhere(ctx, config, flag.Args(), os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "direct:", err)
		os.Exit(1)
	}
}

func runEverywhere(ctx context.Context, config bootstrap.Config, argv []string, out io.Writer) (err error) {
	conn, err := bootstrap.Run(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }()

	prefixer := sshtarget.NewPrefixer(out) // keeps the machines' lines apart
	return conn.Each(ctx, func(ctx context.Context, m bootstrap.Machine, host *sshtarget.Conn) error {
		lines := prefixer.Writer(m.Name)
		cmd := host.Command(argv[0], argv[1:]...)
		cmd.Stdout, cmd.Stderr = lines, lines
		return errors.Join(cmd.Run(ctx), lines.Close())
	})
}

func load(config *bootstrap.Config, kubeconfig, workerFile, keyFile string) error {
	manifest, workerErr := os.ReadFile(workerFile)
	pem, keyErr := os.ReadFile(keyFile)
	cluster, clusterErr := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err := errors.Join(workerErr, keyErr, clusterErr); err != nil {
		return err
	}
	config.Worker = new(extensionsv1alpha1.Worker)
	if err := yaml.UnmarshalStrict(manifest, config.Worker); err != nil {
		return fmt.Errorf("%s: %w", workerFile, err)
	}
	key, err := sshtarget.ParseKey(pem, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", keyFile, err)
	}
	config.SSH.Signers = []ssh.Signer{key}

	cluster.QPS = -1 // client-go would allow only five requests a second
	if config.Client, err = client.NewWithWatch(cluster, client.Options{}); err != nil {
		return err
	}
	return bootstrap.AddToScheme(config.Client.Scheme())
}
