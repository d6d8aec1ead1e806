package diagnose_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestDiagnose(t *testing.T) { suite.Run(t, "diagnose") }

// world is a fake cloud with two machines, on which every program prints "fine".
type world struct {
	*bootstraptest.Env
	namespace string
	key       []byte            // stored in the cluster
	logs      map[string]string // by Pod
	options   diagnose.Options
}

func newWorld(ctx context.Context) *world {
	GinkgoHelper()
	w := &world{Env: bootstraptest.New(GinkgoT(), bootstraptest.Options{Machines: 2}), logs: map[string]string{}, key: newKey()}
	w.namespace = w.Config.Worker.Namespace
	w.Handle("", bootstraptest.Reply("fine\n"))
	w.create(ctx, &corev1.Secret{ObjectMeta: w.meta("ssh-keypair"), Data: map[string][]byte{"id_rsa": w.key}})
	pods, err := corev1client.NewForConfig(&rest.Config{Host: "http://127.0.0.1:1", Transport: w})
	Expect(err).NotTo(HaveOccurred())
	w.options = diagnose.Options{Bootstrap: w.Config, Pods: pods}
	return w
}

// RoundTrip serves the Pods' logs.
func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	log, found := w.logs[path.Base(path.Dir(r.URL.Path))]
	if !found {
		return nil, errors.New("no kubelet")
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(log))}, nil
}

func newKey() []byte {
	_, private, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	block, err := ssh.MarshalPrivateKey(private, "")
	Expect(err).NotTo(HaveOccurred())
	return pem.EncodeToMemory(block)
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func (w *world) create(ctx context.Context, objects ...client.Object) {
	GinkgoHelper()
	for _, obj := range objects {
		Expect(w.Client.Create(ctx, obj)).To(Succeed())
	}
}

func (w *world) addPod(ctx context.Context, namespace, name, log string) {
	GinkgoHelper()
	Expect(client.IgnoreAlreadyExists(w.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))).To(Succeed())
	w.create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}})
	w.logs[name] = log
}

// up runs a handover whose init is played by h.
func (w *world) up(ctx context.Context, h bootstraptest.Handler) error {
	w.Handle("my-init", h)
	result, err := handover.Run(ctx, handover.Config{Bootstrap: w.Config, Init: handover.Init{Command: []string{"my-init"}}})
	if err != nil {
		return err
	}
	return result.Connector.Close(ctx)
}

func found(_ context.Context, p *bootstraptest.Process) int {
	p.Machine.WriteFile("/etc/kubernetes/admin.conf", p.Machine.ServeAPI(6443, http.NotFoundHandler()), 0o600)
	return 0
}

func (w *world) status(ctx context.Context) diagnose.Status {
	GinkgoHelper()
	s, err := diagnose.ReadStatus(ctx, w.Client, w.namespace)
	Expect(err).NotTo(HaveOccurred())
	return s
}

// denying returns a client that may not list the kind.
func (w *world) denying(kind string) client.Client {
	return interceptor.NewClient(w.Client, interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, o ...client.ListOption) error {
		if await.Kind(list) == kind {
			return apierrors.NewForbidden(schema.GroupResource{Resource: kind}, "", errors.New("RBAC"))
		}
		return c.List(ctx, list, o...)
	}})
}

// archive returns the report and the files, of which the summary must be the first.
func (w *world) archive(ctx context.Context) (diagnose.Report, map[string]string) {
	GinkgoHelper()
	var packed bytes.Buffer
	report, err := diagnose.Archive(ctx, &packed, w.options)
	Expect(err).NotTo(HaveOccurred())
	unzipped, err := gzip.NewReader(&packed)
	Expect(err).NotTo(HaveOccurred())
	files := map[string]string{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return report, files
		}
		Expect(err).NotTo(HaveOccurred())
		content, err := io.ReadAll(archive)
		Expect(err).NotTo(HaveOccurred())
		files[header.Name] = string(content)
		Expect(files).To(HaveKeyWithValue("summary.txt", report.String()))
	}
}
