package health

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// userAgent marks this package's requests, as in an API server's audit log.
const userAgent = "gardenboot-health"

const (
	askTimeout = 30 * time.Second
	maxAnswer  = 64 << 20
)

// ask puts one round of questions to the API server on m. The error is the one in
// the Report's Machine.
func (i *inquiry) ask(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var seen Report
	state, err := i.fill(ctx, &seen, m, conn)
	seen.Machines = []Machine{{Name: m.Name, LoggedIn: true, APIServer: state, source: &m}}
	if err != nil {
		seen.Machines[0].Error = line(errs.ForTool(err))
	}
	return Join(i.Options, seen), err
}

// fill sets r's Nodes and Pods, as far as they are expected and the API server is ready.
func (i *inquiry) fill(ctx context.Context, r *Report, m bootstrap.Machine, conn *sshtarget.Conn) (State, error) {
	if i.Expect == ExpectLogins {
		return Unknown, nil
	}
	// The file is read in each round, since gardenadm connect and a renewal replace it.
	kubeconfig, err := conn.Sudo().ReadFile(ctx, i.Kubeconfig)
	if errors.Is(err, fs.ErrNotExist) {
		return None, nil
	} else if err != nil {
		return Unknown, err
	}
	i.foundKubeconfig.Store(true)
	config, err := m.RESTConfig(ctx, conn, kubeconfig)
	if err != nil {
		return Unknown, err
	}
	server, err := newAPIServer(config)
	if err != nil {
		return Unknown, err
	}
	defer server.transport.CloseIdleConnections()

	if state, err := server.readiness(ctx); err != nil || i.Expect == ExpectAPIServer {
		return state, err
	}
	if r.Nodes, err = server.nodes(ctx); err != nil || i.Expect != ExpectAll {
		return Ready, err
	}
	r.Pods, err = server.staticPods(ctx)
	return Ready, err
}

// apiServer sends plain requests over one connection. A client of client-go would
// add discovery and retries, and read answers of any size.
type apiServer struct {
	url           string
	transport     *http.Transport
	authenticated http.RoundTripper
	credentials   safetext.Secrets
}

func newAPIServer(config *rest.Config) (*apiServer, error) {
	config.UserAgent = userAgent
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, fmt.Errorf("use the certificates of its kubeconfig: %w", err)
	}
	s := &apiServer{
		url:         config.Host,
		transport:   &http.Transport{DialContext: config.Dial, TLSClientConfig: tlsConfig, TLSHandshakeTimeout: askTimeout},
		credentials: safetext.Secrets{config.BearerToken, config.Password},
	}
	s.authenticated, err = rest.HTTPWrappersForConfig(config, s.transport)
	return s, err
}

// answerError is an answer other than 200.
type answerError struct {
	code int
	text string
}

func (e *answerError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.code, http.StatusText(e.code), e.text), ": ")
}

func (s *apiServer) get(ctx context.Context, path string) ([]byte, error) {
	address, err := url.JoinPath(s.url, path)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := s.authenticated.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case err != nil:
		return nil, err
	case len(body) > maxAnswer:
		return nil, fmt.Errorf("its answer is longer than %d MiB", maxAnswer>>20)
	case response.StatusCode == http.StatusOK:
		return body, nil
	}
	var status metav1.Status
	_ = json.Unmarshal(body, &status) // /readyz answers in plain text
	return nil, &answerError{response.StatusCode, s.credentials.Text(cmp.Or(status.Message, string(body)))}
}

// failedCheck matches a line of a failed /readyz, such as "[-]etcd failed: reason withheld".
var failedCheck = regexp.MustCompile(`\[-\](\S+) failed`)

func (s *apiServer) readiness(ctx context.Context) (State, error) {
	_, err := s.get(ctx, "/readyz")
	answer, answered := errors.AsType[*answerError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case err == nil:
		return Ready, nil
	case answered && answer.code >= http.StatusInternalServerError:
		var names []string
		for _, match := range failedCheck.FindAllStringSubmatch(answer.text, 20) {
			names = append(names, match[1])
		}
		if names != nil {
			err = errors.New("these checks of /readyz fail: " + strings.Join(names, ", "))
		}
		return NotReady, err
	case answered, untrusted, flow.IsPermanent(err), errors.Is(err, sshtarget.ErrConnectionLost):
		return Unknown, err
	case refused && refusal.Reason == ssh.ConnectionFailed:
		server, _ := url.Parse(s.url) // get has parsed it
		return Down, fmt.Errorf("port %s: %s", cmp.Or(server.Port(), "443"), refusal.Message)
	}
	return Down, err
}

// list returns the items of a list of Kubernetes objects.
func list[T corev1.Node | corev1.Pod](ctx context.Context, s *apiServer, path string) ([]T, error) {
	var answer struct{ Items []T }
	body, err := s.get(ctx, path)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", path, err)
	}
	return answer.Items, nil
}

func (s *apiServer) nodes(ctx context.Context) (nodes []Node, err error) {
	items, err := list[corev1.Node](ctx, s, "/api/v1/nodes")
	for _, item := range items {
		node := Node{Name: line(item.Name), Reason: "its kubelet has not reported yet", object: &item}
		for _, c := range item.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
				node.Ready, node.Reason = true, ""
			} else if c.Type == corev1.NodeReady {
				node.Reason = line(cmp.Or(c.Message, c.Reason, "its kubelet gives no reason"))
			}
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}

// staticPods goes by the kubelet's annotation, since gardenadm and kubeadm label
// their control planes differently.
func (s *apiServer) staticPods(ctx context.Context) (pods []Pod, err error) {
	items, err := list[corev1.Pod](ctx, s, "/api/v1/namespaces/kube-system/pods")
	for _, item := range items {
		if _, static := item.Annotations[corev1.MirrorPodAnnotationKey]; !static {
			continue
		}
		pod := Pod{Name: line(item.Name), Node: line(item.Spec.NodeName)}
		pod.Ready = slices.ContainsFunc(item.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		for _, container := range item.Status.ContainerStatuses {
			pod.Restarts += container.RestartCount
		}
		if !pod.Ready {
			pod.Reason = line(whyNotReady(item.Status))
		}
		pods = append(pods, pod)
	}
	return pods, err
}

func whyNotReady(pod corev1.PodStatus) string {
	for _, c := range slices.Concat(pod.InitContainerStatuses, pod.ContainerStatuses) {
		switch state := c.State; {
		case c.Ready:
		case state.Waiting != nil:
			return fmt.Sprintf("container %s is waiting (%s)", c.Name, state.Waiting.Reason)
		case state.Terminated != nil:
			return fmt.Sprintf("container %s has exited with %d", c.Name, state.Terminated.ExitCode)
		default:
			return fmt.Sprintf("container %s runs, but its probes have not passed", c.Name)
		}
	}
	return "its phase is " + string(cmp.Or(pod.Phase, corev1.PodUnknown))
}
