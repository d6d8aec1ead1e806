package cli

import (
	"context"
	"io"
	"strings"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RunInProcess is [Main] for a test in another package, whose bootstrap cluster is
// a fake one. fakes holds the clients to use, by the server URL in a kubeconfig.
func RunInProcess(ctx context.Context, args []string, stdout, stderr io.Writer, fakes map[string]client.Client) int {
	t := &tool{stdin: strings.NewReader(""), stdout: stdout, stderr: stderr}
	t.newClient = func(config *rest.Config) (client.Client, error) {
		if fake, found := fakes[config.Host]; found {
			return fake, nil
		}
		return newClient(config)
	}
	return t.execute(ctx, args)
}
