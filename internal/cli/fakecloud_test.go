package cli

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
)

const (
	manifests = "testdata/manifests"
	namespace = "shoot--dev--root"
	caller    = "203.0.113.7" // as the fake cloud sees us; never dialled
)

func newKey() []byte {
	_, private, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	block, err := ssh.MarshalPrivateKey(private, "")
	Expect(err).NotTo(HaveOccurred())
	return pem.EncodeToMemory(block)
}

// lookup plays a service for public addresses, and answers with its query. It
// runs outside the specs, whose fake clock would stand still while it listens.
var lookup *httptest.Server

var _ = BeforeSuite(func() {
	lookup = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.FormValue("answer")) }))
	DeferCleanup(lookup.Close)
})

func answering(text string) string { return lookup.URL + "?answer=" + url.QueryEscape(text) }

// fakeCloud is an empty cloud, on which the tool can run in this process.
type fakeCloud struct {
	*bootstraptest.Env
	dir, stdin string
	answer     string   // what the look-up of our public address gives
	servers    []string // the API servers that the tool has made a client for
}

func newFakeCloud() *fakeCloud {
	w := &fakeCloud{dir: GinkgoT().TempDir(), answer: caller}
	w.Env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: bootstraptest.AWS, Bare: true, Boot: func(m *bootstraptest.Machine) {
		m.WriteFile(adminKubeconfig, m.ServeAPI(6443, http.NotFoundHandler()), 0o600)
	}})
	w.Handle("/opt/bin/gardenadm init", bootstraptest.Reply("founded\n"))
	w.Handle("sh -c", bootstraptest.Reply("")) // cp asks for the permissions of an existing file
	w.Handle("test -d", func(_ context.Context, p *bootstraptest.Process) int {
		return map[bool]int{false: 1}[p.Machine.Files()[p.Command.Args[2]].Mode.IsDir()]
	})
	GinkgoT().Setenv("KUBECONFIG", writeFile(w.dir+"/kubeconfig", `{current-context: a,
		contexts: [{name: a, context: {cluster: a, namespace: `+namespace+`}}, {name: b, context: {cluster: b}}],
		clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}, {name: b, cluster: {server: "https://127.0.0.1:2"}}]}`))
	return w
}

func (w *fakeCloud) run(ctx context.Context, args ...string) outcome {
	stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
	t := &tool{stdin: strings.NewReader(w.stdin), stdout: stdout, stderr: stderr, via: w.Config.SSH.Via, lookupURLs: []string{answering(w.answer)}}
	t.newClient = func(config *rest.Config) (client.Client, error) {
		w.servers = append(w.servers, config.Host)
		return w.Client, nil
	}
	code := t.execute(ctx, args)
	return outcome{code, string(stdout.Contents()), string(stderr.Contents())}
}

func (w *fakeCloud) up(ctx context.Context, more ...string) outcome {
	// With a stored key, up makes no RSA key, which would take most of a spec's time.
	Expect(client.IgnoreAlreadyExists(w.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))).To(Succeed())
	Expect(client.IgnoreAlreadyExists(w.Client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ssh-keypair"}, Data: map[string][]byte{"id_rsa": newKey()},
	}))).To(Succeed())
	return w.run(ctx, append([]string{"up", "-d", manifests}, more...)...)
}

func (w *fakeCloud) bastions(ctx context.Context) ([]bastion.Info, error) {
	return bastion.List(ctx, w.Client, "")
}
