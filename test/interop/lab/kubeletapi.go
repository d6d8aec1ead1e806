package lab

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// nodeName is the Node that all Pods are bound to.
const nodeName = "lab"

// startKubeletAPI serves the API server's requests for logs and exec.
// provider-local uses exec on its machines.
func (l *Lab) startKubeletAPI(ctx context.Context) error {
	mux := http.NewServeMux()
	handle := func(verb string, serve func(http.ResponseWriter, *http.Request, *sandbox.Host)) {
		mux.HandleFunc("/"+verb+"/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
			if host := l.Host(client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}); host != nil {
				serve(w, r, host)
			} else {
				http.NotFound(w, r)
			}
		})
	}
	handle("containerLogs", func(w http.ResponseWriter, r *http.Request, host *sandbox.Host) {
		text, _ := host.ReadFile(logOf(r.PathValue("container"))) // none until it has started
		_, _ = w.Write(text)
	})
	handle("exec", func(w http.ResponseWriter, r *http.Request, host *sandbox.Host) {
		options, err := remotecommand.NewOptions(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		remotecommand.ServeExec(w, r, executor{host}, "", "", "", r.URL.Query()["command"], options, time.Minute, time.Minute, []string{"v4.channel.k8s.io"})
	})
	server := httptest.NewTLSServer(mux)
	l.onClose(func() error { server.Close(); return nil })

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(server.Listener.Addr().(*net.TCPAddr).Port)
	return l.Client.Create(ctx, node)
}

type executor struct{ host *sandbox.Host }

func (e executor) ExecInContainer(ctx context.Context, _, _, _ string, command []string, _ io.Reader, stdout, _ io.WriteCloser,
	_ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	output, err := e.host.Run(ctx, `exec "$@"`, command...)
	if stdout != nil {
		_, _ = io.WriteString(stdout, output)
	}
	return err
}
