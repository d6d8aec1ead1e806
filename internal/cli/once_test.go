package cli

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A variable", func() {
	parse := func(line string, variables ...string) (*tool, error) {
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			GinkgoT().Setenv("GARDENBOOT_"+name, value)
		}
		t := &tool{}
		cmd, args, err := t.rootCommand().Find(strings.Fields(line))
		Expect(err).NotTo(HaveOccurred())
		Expect(cmd.ParseFlags(args)).To(Succeed())
		return t, t.applyVariables(cmd.Flags())
	}

	It("exists only for flags that exist", func() {
		cmd, _, err := (&tool{}).rootCommand().Find([]string{"ssh"})
		Expect(err).NotTo(HaveOccurred())
		for _, v := range variableFlags() {
			Expect(cmd.Flag(v.name)).NotTo(BeNil(), v.name)
		}
	})

	It("sets a flag of each type, but is nothing if empty, and lifts no safeguard", func() {
		t := must(parse("ssh", "CONTEXT=b", "SSH_KEY=a,1:b", "JUMP=x,y", "INTERNAL=true", "SSH_USER=", "ALLOW_MANAGED=true"))
		Expect(t.cluster).To(Equal(clusterFlags{context: "b"}))
		Expect(t.login).To(Equal(loginFlags{keys: []string{"a,1", "b"}, route: routeFlags{jumps: []string{"x", "y"}}, internal: true, user: "gardener"}))
	})

	It("yields to its flag, and to a flag that makes the same choice", func() {
		t := must(parse("reboot --inventory file -k mine --ssh-key mine --no-bastion --proxy-command nc",
			"NAMESPACE=other", "CONFIG_DIR=other", "CONTEXT=other", "SSH_KEY=other", "INTERNAL=true", "PROXY=http://other"))
		Expect(t.cluster).To(Equal(clusterFlags{kubeconfig: "mine"}))
		Expect(t.login).To(Equal(loginFlags{inventory: "file", keys: []string{"mine"}, noBastion: true, route: routeFlags{command: "nc"}, user: "gardener"}))
	})

	DescribeTable("is named if it is wrong, and no key is shown", func(text string, variables ...string) {
		_, err := parse("ssh", variables...)
		Expect(err).To(MatchError(And(ContainSubstring(text), Not(ContainSubstring("sesame")))))
	},
		Entry(nil, "$GARDENBOOT_INTERNAL", "INTERNAL=perhaps"),
		Entry(nil, "$GARDENBOOT_SSH_KEY", "SSH_KEY=-----BEGIN OPENSSH PRIVATE KEY----- sesame"),
		Entry(nil, "$GARDENBOOT_KUBECONFIG", "KUBECONFIG=users:\n- token: sesame"),
		Entry(nil, "unset one", "PROXY=http://me:sesame@a", "PROXY_COMMAND=nc"),
	)
})

var _ = Describe("Without being told again, the tool", suite.FakeClock, func() {
	var w *trio
	BeforeEach(func(ctx context.Context) { w = newTrio(ctx) })
	saying := func(text string) OmegaMatcher { return failWith(0, text) }

	It("takes the only Worker, but not to delete, and not against the context", func(ctx context.Context) {
		a, _, _ := w.start(ctx)
		w.useNamespace("")
		Expect(w.run(ctx, "status")).To(succeedWith(ContainSubstring(a.Name)))
		Expect(w.run(ctx, "exec", "--", "true")).To(succeed())
		for _, line := range []string{"down", "down --delete-machines --force-running-cluster --confirm root", "bastions remove root"} {
			Expect(w.run(ctx, strings.Fields(line)...)).To(failWith(1, "add -n "+namespace), line)
		}
		Expect(w.Machines()).To(HaveLen(3))
		Expect(bastion.List(ctx, w.Client, namespace)).To(HaveLen(1))

		w.useNamespace("elsewhere")
		Expect(w.run(ctx, "status")).To(failWith(1, `"elsewhere" has no Worker`))
		GinkgoT().Setenv("GARDENBOOT_NAMESPACE", namespace)
		Expect(w.run(ctx, "__complete", "exec", "")).To(succeedWith(ContainSubstring(a.Name)))
		Expect(w.run(ctx, "down")).To(succeed())
		Expect(bastion.List(ctx, w.Client, namespace)).To(BeEmpty())
	})

	It("chooses none of several Workers, and needs no right to list them all", func(ctx context.Context) {
		w.useNamespace("")
		var denial error
		w.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				if workers, ok := list.(*extensionsv1alpha1.WorkerList); ok && len(options) == 0 {
					workers.Items = []extensionsv1alpha1.Worker{{ObjectMeta: metav1.ObjectMeta{Namespace: "b"}}, {ObjectMeta: metav1.ObjectMeta{Namespace: "a"}}}
					return denial
				}
				return c.List(ctx, list, options...)
			},
		})
		Expect(w.run(ctx, "reboot", "--all")).To(failWith(1, "-n a\n  -n b"))
		Expect(w.run(ctx, "bastions", "-A")).To(saying("No namespace has a Bastion"))
		denial = apierrors.NewForbidden(schema.GroupResource{Resource: "workers"}, "", os.ErrPermission)
		Expect(w.run(ctx, "status")).To(failWith(1, `"default" has no Worker`))
	})

	It("ends up and export at their timeout, and leaves init running", func(ctx context.Context) {
		w.Handle("my-init", func(context.Context, *bootstraptest.Process) int { time.Sleep(5 * time.Minute); return 0 })
		Expect(w.up(ctx, "--timeout", "-1s")).To(failWith(1, "negative"))
		Expect(w.up(ctx, "--timeout", "2m")).To(failWith(1, "--timeout 2m0s has passed"))
		Expect(w.run(ctx, "logs")).To(succeed())
		Expect(w.ranOn("my-init")).To(HaveLen(1))

		Expect(w.run(ctx, "down")).To(succeed())
		w.Machines()[2].Down()
		Expect(w.run(ctx, "export", w.dir+"/saved", "--timeout", "1m")).To(failWith(1, "--timeout 1m0s has passed"))
		Expect(bastion.List(ctx, w.Client, namespace)).To(BeEmpty())
	})

	It("exports the pools and init's machine, and says that the files have no route", func(ctx context.Context) {
		a, _, c := w.start(ctx)
		var record corev1.ConfigMap
		Expect(w.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "gardenboot-handover"}, &record)).To(Succeed())
		for key, value := range record.Data {
			record.Data[key] = strings.ReplaceAll(value, a.Name, c.Name)
		}
		Expect(w.Client.Update(ctx, &record)).To(Succeed())

		exported := w.run(ctx, "export", w.dir+"/saved", "-o", "json")
		Expect(exported).To(And(saying("no route to "+a.Name), saying("--jump HOST")))
		var result struct {
			Machine string
			NoRoute []string
		}
		Expect(json.Unmarshal([]byte(exported.Stdout), &result)).To(Succeed())
		Expect(result).To(And(HaveField("Machine", c.Name), HaveField("NoRoute", HaveLen(3))))

		var listed []machineInfo
		Expect(json.Unmarshal([]byte(w.run(ctx, "inventory", w.dir+"/saved/inventory.yaml", "-o", "json").Stdout), &listed)).To(Succeed())
		Expect(listed).To(HaveEach(HaveField("Pool", Not(BeEmpty()))))
		Expect(listed[0].Name).To(Equal(c.Name))
	})

	It("copies from standard input and to standard output", func(ctx context.Context) {
		a, _, _ := w.start(ctx)
		w.stdin = "raw \x1b\x00\xff"
		Expect(w.run(ctx, "cp", "-", ":piped")).To(succeed())
		Expect(a.Files()["/home/gardener/piped"]).To(And(HaveField("Content", w.stdin), HaveField("Mode", os.FileMode(0o600))))
		Expect(w.run(ctx, "cp", ":piped", "-")).To(Equal(outcome{Stdout: w.stdin}))
		Expect(w.run(ctx, "cp", ":missing", "-", "-o", "json")).To(And(failWith(1, "missing"), HaveField("Stdout", "")))
		Expect(w.run(ctx, "cp", "-", ":dir/")).To(failWith(1, "name the file"))
		Expect(w.run(ctx, "cp", "--all", "-", ":piped")).To(failWith(1, "for one machine"))
		Expect("-").NotTo(BeAnExistingFile())
	})

	It("says why a result is empty, beside the JSON", func(ctx context.Context) {
		empty := func(text string) OmegaMatcher { return And(saying(text), succeedWith(MatchJSON("[]"))) }
		none := writeFile(w.dir+"/none.yaml", "{version: 1, machines: []}")
		one := writeFile(w.dir+"/one.yaml", "{version: 1, machines: [{name: a, addresses: [{type: Hostname, address: a}]}]}")
		inTarget := func(args ...string) outcome {
			return w.run(ctx, append(args, "--target-kubeconfig", w.dir+"/kubeconfig", "--inventory", one, "-o", "json")...)
		}
		Expect(w.run(ctx, "bastions", "-o", "json")).To(empty("bastions -A"))
		Expect(w.run(ctx, "inventory", none, "-o", "json")).To(empty("is empty"))
		Expect(inTarget("csr", "approve")).To(empty("No request is pending"))
		Expect(inTarget("node", "targets")).To(empty("no Node has registered"))
		Expect(w.Client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "cp", Labels: map[string]string{corev1.LabelNodeExcludeBalancers: ""}}})).To(Succeed())
		Expect(inTarget("node", "targets")).To(empty(`Node "cp" is no target: it is labelled ` + corev1.LabelNodeExcludeBalancers))
	})
})
