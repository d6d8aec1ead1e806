//go:build vm

package cluster_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/internal/cli"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
	"github.com/gardenboot/gardenboot/test/rig/vm"
)

func TestCluster(t *testing.T) {
	ctrllog.SetLogger(logr.Discard())
	SetDefaultEventuallyTimeout(10 * time.Minute)
	SetDefaultEventuallyPollingInterval(3 * time.Second)
	RegisterFailHandler(Fail)
	RunSpecs(t, "a real kubelet, on "+vm.Accelerator())
}

// patience allows for emulation on a busy host.
const patience = NodeTimeout(30 * time.Minute)

// outcome is what a run of a program leaves.
type outcome struct {
	Code           int
	Stdout, Stderr string
}

// foldedLine matches the place where the tool has broken a long line.
var foldedLine = regexp.MustCompile(`\n {4,}`)

// record calls run. Its standard error, which has the progress, is also shown at once.
func record(run func(stdout, stderr io.Writer) int) outcome {
	stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
	code := run(stdout, io.MultiWriter(stderr, GinkgoWriter))
	return outcome{code, string(stdout.Contents()), foldedLine.ReplaceAllString(string(stderr.Contents()), " ")}
}

func runProgram(ctx context.Context, program string, args ...string) outcome {
	GinkgoWriter.Println("$", filepath.Base(program), strings.Join(args, " "))
	return record(func(stdout, stderr io.Writer) int {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Stdout, cmd.Stderr = stdout, stderr
		if err := cmd.Run(); cmd.ProcessState == nil {
			Fail(err.Error())
		}
		return cmd.ProcessState.ExitCode()
	})
}

func succeed() OmegaMatcher { return HaveField("Code", 0) }

func succeedWith(stdout any) OmegaMatcher { return And(succeed(), HaveField("Stdout", stdout)) }

func failWith(stderr any) OmegaMatcher {
	return And(HaveField("Code", Not(BeZero())), HaveField("Stderr", stderr))
}

// tool is the command line tool, with the flags that lead to one cluster's machines.
type tool struct {
	flags []string
	fakes map[string]client.Client
}

// run takes the words of command, and then args as they are.
func (t tool) run(ctx context.Context, command string, args ...string) outcome {
	GinkgoWriter.Println("$ gardenboot", command, strings.Join(args, " "))
	args = append(append(strings.Fields(command), t.flags...), args...)
	return record(func(stdout, stderr io.Writer) int { return cli.RunInProcess(ctx, args, stdout, stderr, t.fakes) })
}

// asRoot returns the output of a script that must succeed. An empty machine is the first.
func (t tool) asRoot(ctx context.Context, machine, script string) string {
	GinkgoHelper()
	result := t.run(ctx, "exec --sudo "+machine, "--", "sh", "-ec", script)
	Expect(result).To(succeed())
	return result.Stdout
}

// kubectl runs the real one, with a kubeconfig from "gardenboot forward".
type kubectl func(ctx context.Context, args ...string) outcome

// forward keeps "gardenboot forward" running until the calling node's clean-up.
func (t tool) forward(ctx context.Context, machine string) kubectl {
	GinkgoHelper()
	program, err := tools.Find(tools.Kubernetes, "kubectl")
	Expect(err).NotTo(HaveOccurred())
	dir := GinkgoT().TempDir()
	forwarding, stop := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		t.run(forwarding, "forward "+machine, "--kubeconfig-output", dir+"/kubeconfig")
	}()
	DeferCleanup(func() { stop(); <-ended })
	Eventually(ctx, func() string {
		Expect(ended).NotTo(BeClosed(), "forward has ended")
		return dir + "/kubeconfig"
	}).WithPolling(100 * time.Millisecond).Should(BeARegularFile())
	return func(ctx context.Context, args ...string) outcome {
		return runProgram(ctx, program, append([]string{"--kubeconfig", dir + "/kubeconfig", "--cache-dir", dir}, args...)...)
	}
}

// startPod starts a pod that logs a greeting and serves its name on port 80. The
// scheduler has to place it on the Node.
func (k kubectl) startPod(ctx context.Context, name, node string) {
	GinkgoHelper()
	pod := writeFile("pod.yaml", `{apiVersion: v1, kind: Pod, metadata: {name: `+name+`}, spec: {
  nodeSelector: {kubernetes.io/hostname: `+node+`}, tolerations: [{key: node-role.kubernetes.io/control-plane}],
  containers: [{name: main, image: "images.invalid/busybox:1", args: [-c, "echo hello from `+name+`; httpd -f -h /etc"]}]}}`)
	// A pod is refused until its namespace has a ServiceAccount.
	Eventually(ctx, func() outcome { return k(ctx, "create", "--validate=false", "--filename", pod) }).Should(succeed())
}

// expectLogsAndExec goes through our tunnel to the API server, and from there to the kubelet.
func (k kubectl) expectLogsAndExec(ctx context.Context, pod string) {
	GinkgoHelper()
	// The kubelet takes a moment to pick its approved serving certificate up.
	Eventually(ctx, func() outcome { return k(ctx, "logs", pod) }).Should(succeedWith("hello from " + pod + "\n"))
	Expect(k(ctx, "exec", pod, "--", "hostname")).To(succeedWith(pod + "\n"))
}

func writeFile(name, content string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), name)
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

// kubeadmTemplate returns the example's kubeadm.yaml, with what the guests need added.
func kubeadmTemplate() string {
	GinkgoHelper()
	example, err := os.ReadFile("../../examples/kubeadm/kubeadm.yaml")
	Expect(err).NotTo(HaveOccurred())
	text, err := os.ReadFile("testdata/guests.yaml")
	Expect(err).NotTo(HaveOccurred())
	var additions map[string]map[string]any // by kind
	Expect(yaml.Unmarshal(text, &additions)).To(Succeed())

	documents := strings.Split(string(example), "\n---\n")
	for i, document := range documents {
		var object map[string]any
		Expect(yaml.Unmarshal([]byte(document), &object)).To(Succeed())
		merge(object, additions[object["kind"].(string)])
		merged, err := yaml.Marshal(object)
		Expect(err).NotTo(HaveOccurred())
		documents[i] = string(merged)
	}
	return strings.Join(documents, "---\n")
}

func merge(into, from map[string]any) {
	for key, value := range from {
		if inner, isMap := into[key].(map[string]any); isMap {
			merge(inner, value.(map[string]any))
		} else {
			into[key] = value
		}
	}
}
