package diagnose_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func hang(ctx context.Context, p *bootstraptest.Process) int {
	fmt.Fprintln(p.Stdout, "so far")
	<-ctx.Done()
	return 1
}

var _ = Describe("The archive", suite.FakeClock, func() {
	var w *world
	BeforeEach(func(ctx context.Context) { w = newWorld(ctx) })

	It("names a failed init's last words, and holds objects and logs", func(ctx context.Context) {
		const reason = "Error: failed to read the token: permission denied"
		Expect(w.up(ctx, bootstraptest.Exit(3, "starting\n\x1b[31m"+reason+"\x1b[0m\n"))).To(MatchError(handover.ErrInitFailed))
		Expect(bastion.Remove(ctx, w.Client, w.namespace, w.Config.Worker.Name)).To(Succeed()) // a failed init keeps it
		w.addPod(ctx, w.namespace, "mcm", "from mcm\n")
		w.addPod(ctx, "extension-local", "provider", "from the provider\n")
		w.addPod(ctx, "other", "stranger", "private\n")
		a, b := w.Machines()[0].Name, w.Machines()[1].Name

		report, files := w.archive(ctx)
		Expect(files["summary.txt"]).To(HavePrefix("Likely cause: Init has failed on " + a + " with exit status 3. Its last line: " + reason + "\n"))
		Expect(report.InitOutput).To(Equal([]string{"starting", reason}))
		Expect(report.Missing).To(BeEmpty())
		Expect(files).To(And(
			HaveKey("init/"+a+".stderr"), HaveKeyWithValue("machines/"+b+"/kubelet.log", "fine\n"),
			HaveKey("machines/"+a+"/pods.log"), HaveKey("machines/"+a+"/google-startup-scripts.log"),
			HaveKeyWithValue("pods/"+w.namespace+"/mcm/main.log", "from mcm\n"), HaveKey("pods/extension-local/provider/main.log"),
			Not(HaveKey(ContainSubstring("other"))), HaveKeyWithValue("objects/Worker.json", ContainSubstring(`"state": "Succeeded"`))))
		Expect(bastion.List(ctx, w.Client, "")).To(BeEmpty())
	})

	It("shows an init that still runs, and then one that a reboot has ended", func(ctx context.Context) {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		Expect(w.up(limited, hang)).To(MatchError(context.DeadlineExceeded))
		report, _ := w.archive(ctx)
		Expect(report.Cause).To(MatchRegexp(`still running .*: so far$`))
		w.Machines()[0].Reboot()
		report, _ = w.archive(ctx)
		Expect(report.Cause).To(ContainSubstring("the machine restarted"))
	})

	It("lists a missing program, one that hangs, a silent machine and a denied request", func(ctx context.Context) {
		Expect(w.up(ctx, found)).To(Succeed())
		a, b := w.Machines()[0].Name, w.Machines()[1].Name
		w.Handle("journalctl", bootstraptest.Exit(127, "not found"))
		w.Handle("df", hang)
		w.Machines()[1].Down()
		w.options.Bootstrap.Client, w.options.Pods = w.denying("MachineClass"), nil
		report, files := w.archive(ctx)
		Expect(report.Missing).To(ContainElements(
			"machines/"+a+"/kubelet.log: the machine has no journalctl", ContainSubstring("disk.txt"), ContainSubstring("machine "+b),
			ContainSubstring("MachineClass"), ContainSubstring("Options.Pods")))
		Expect(files).To(And(HaveKey("machines/"+a+"/memory.txt"), HaveKeyWithValue("machines/"+a+"/disk.txt", "so far\n")))
	})

	DescribeTable("still has the cluster's part", func(ctx context.Context, spoil func(), missing string) {
		Expect(w.up(ctx, bootstraptest.Exit(1, ""))).To(MatchError(handover.ErrInitFailed))
		Expect(bastion.Remove(ctx, w.Client, w.namespace, w.Config.Worker.Name)).To(Succeed()) // a failed init keeps it
		spoil()
		w.options.Timeout = 2 * time.Minute
		began := time.Now()
		report, files := w.archive(ctx)
		Expect(time.Since(began)).To(BeNumerically("<=", w.options.Timeout+w.options.Bootstrap.Timeouts.Cleanup))
		Expect(report).To(And(HaveField("Cause", HavePrefix("Init has failed")), HaveField("Missing", ContainElement(ContainSubstring(missing)))))
		Expect(files).To(HaveKey("objects/Machine.json"))
	},
		Entry("without a Bastion", func() {
			w.options.Bootstrap.Timeouts.Cleanup = time.Minute
			w.Fail(bootstraptest.Bastions, "no quota", gardencorev1beta1.ErrorInfraQuotaExceeded)
		}, "no quota"),
		Entry("without a login", func() {
			w.options.Bootstrap.Prepare = func(context.Context, *bootstrap.Config) error { return errors.New("no key") }
		}, "no key"),
		Entry("when the time runs out", func() {
			w.options.Bootstrap.Timeouts.Cleanup = time.Second
			w.Handle("", hang)
			w.Handle("find", bootstraptest.Reply(""))
			w.Machines()[0].Down()
		}, "deadline exceeded"),
	)

	It("keeps the end of a long log, and stops at its limit", func(ctx context.Context) {
		w.addPod(ctx, w.namespace, "long", strings.Repeat("a line\n", 50_000)+"the end\n")
		w.create(ctx, &machinev1alpha1.MachineClass{ObjectMeta: w.meta("huge"), Provider: strings.Repeat("x", 8<<20)})
		report, files := w.archive(ctx)
		log := files["pods/"+w.namespace+"/long/main.log"]
		Expect(len(log)).To(BeNumerically("~", 256<<10, 100))
		Expect(strings.HasPrefix(log, "[earlier lines are left out]\na line\n") && strings.HasSuffix(log, "the end\n")).To(BeTrue())
		Expect(report.Missing).To(ContainElement("objects/MachineClass.json: objects/ has reached its limit of 8 MiB"))
	})

	It("has only the summary if it cannot know the Secrets", func(ctx context.Context) {
		w.options.Bootstrap.Client = w.denying("Secret")
		report, files := w.archive(ctx)
		Expect(slices.Collect(maps.Keys(files))).To(ConsistOf("summary.txt", "summary.json"))
		Expect(report.Missing).To(ConsistOf(ContainSubstring("right to list the kind Secret")))
	})

	It("is not written after a cancellation", func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		Expect(diagnose.Archive(ctx, io.Discard, w.options)).Error().To(MatchError(context.Canceled))
	})

	It("holds no secret, wherever it is stored or quoted", func(ctx context.Context) {
		var planted []string
		plant := func(secret string) string {
			planted = append(planted, secret)
			return secret
		}
		raw := func(format string, args ...any) *runtime.RawExtension {
			return &runtime.RawExtension{Raw: fmt.Appendf(nil, format, args...)}
		}
		local := extensionsv1alpha1.DefaultSpec{Type: "local"}

		w.Config.Bastion.Keep = true
		w.create(ctx,
			&corev1.Secret{ObjectMeta: w.meta("credentials"), Data: map[string][]byte{
				"plain":      []byte(plant("MARKER-value")),
				"odd":        []byte(plant(`MARKER"<&>\ odd`)),
				"script":     []byte("#!/bin/sh\n  " + plant("echo MARKER in a script") + "\n"),
				"kubeconfig": fmt.Appendf(nil, "user:\n  token: %s\n  client-key-data: %s\n", plant("MARKER-token"), encode(plant("MARKER-client-key"))),
			}},
			&extensionsv1alpha1.Bastion{ObjectMeta: w.meta("foreign"), Spec: extensionsv1alpha1.BastionSpec{
				DefaultSpec: local, UserData: []byte(plant("MARKER-bastion")), Ingress: []extensionsv1alpha1.BastionIngressPolicy{{}},
			}},
			&machinev1alpha1.MachineClass{ObjectMeta: w.meta("class"), ProviderSpec: *raw(`{"vm": {"userData": %q}}`, plant("MARKER-class"))},
			&extensionsv1alpha1.OperatingSystemConfig{ObjectMeta: w.meta("os"), Spec: extensionsv1alpha1.OperatingSystemConfigSpec{
				DefaultSpec: local, Units: []extensionsv1alpha1.Unit{{Name: "a.service", Content: new(plant("MARKER-unit"))}},
				Files: []extensionsv1alpha1.File{{Path: "/a", Content: extensionsv1alpha1.FileContent{
					Inline: &extensionsv1alpha1.FileContentInline{Encoding: "b64", Data: encode(plant("MARKER-file"))},
				}}},
			}},
			&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "applied", Annotations: map[string]string{
					corev1.LastAppliedConfigAnnotation: fmt.Sprintf(`{"note": "MARKER-applied", "userData": %q}`, encode(plant("MARKER-applied-data"))),
				}},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Env: []corev1.EnvVar{{Name: "A", Value: "MARKER-env"}}}}},
			})
		state := raw(`{"note": "MARKER-state", "password": %q}`, plant("MARKER-state-password"))
		w.options.Secrets = []string{plant("MARKER-given")}
		w.Handle("find", bootstraptest.Reply(fmt.Sprintf(
			"\n---\nkind: Secret\ndata: {a: %s}\nstringData: {b: %s}\n---\nkind: ShootState\nspec: {gardener: [{data: {key: %s}}]}\n---\nkind: Config\nusers: [{user: {token: %s }}]\n",
			encode(plant("MARKER-synced")), plant("MARKER-string-data"), encode(plant("MARKER-shoot-state")), plant("MARKER-admin"))))

		// These are in no Secret, and can be told only by their looks.
		strangeKey := string(newKey())
		planted = append(planted, string(w.key), strangeKey, "Authorization: Bearer MARKER0123456789ab", "join --token abcdef.marker0123456789",
			"eyJhbGciOiJub25lIn0.eyJNQVJLRVIiOjF9.MARKER", "https://user:MARKER-url@example.invalid", `{"clientSecret":"MARKER-json"}`)
		echo := func() string {
			var text strings.Builder
			for _, secret := range planted {
				asJSON, _ := json.Marshal(secret)
				fmt.Fprintf(&text, "plain %s\nquoted %q\n%s\n", secret, secret, asJSON)
				if strings.HasPrefix(secret, "MARKER") {
					fmt.Fprintf(&text, "encoded %s\n", encode(secret))
				}
			}
			return text.String() + "still readable\n"
		}
		Expect(w.up(ctx, bootstraptest.Exit(1, echo()))).To(MatchError(handover.ErrInitFailed))

		worker, ours := &extensionsv1alpha1.Worker{}, &extensionsv1alpha1.Bastion{}
		Expect(w.Client.Get(ctx, client.ObjectKeyFromObject(w.Config.Worker), ours)).To(Succeed())
		planted = append(planted, string(ours.Spec.UserData), encode(string(ours.Spec.UserData)))
		Expect(w.Client.Get(ctx, client.ObjectKeyFromObject(w.Config.Worker), worker)).To(Succeed())
		worker.Status.State, worker.Status.LastError = state, &gardencorev1beta1.LastError{Description: echo()}
		Expect(w.Client.Status().Update(ctx, worker)).To(Succeed())
		w.create(ctx, &corev1.Event{ObjectMeta: w.meta("event"), Message: echo()})
		w.addPod(ctx, "extension-local", "provider", echo())
		w.Handle("journalctl", bootstraptest.Reply(echo()))
		w.Handle("df", bootstraptest.Exit(1, "cannot use MARKER-value"))

		report, files := w.archive(ctx)
		Expect(report.Cause).To(HaveSuffix("still readable"))
		for _, name := range []string{"objects/Worker.json", "objects/Event." + w.namespace + ".json", "pods/extension-local/provider/main.log", "machines/" + w.Machines()[1].Name + "/sshd.log"} {
			Expect(files[name]).To(ContainSubstring("still readable"), name)
		}
		forbidden := []string{"MARKER", "marker", encode("MARKER"), encode(string(ours.Spec.UserData))[:40]}
		for line := range strings.Lines(string(w.key) + strangeKey + string(ours.Spec.UserData)) {
			if line := strings.TrimSpace(line); len(line) > 40 {
				forbidden = append(forbidden, line)
			}
		}
		var leaks []string
		for name, content := range files {
			for _, secret := range forbidden {
				if i := strings.Index(content, secret); i >= 0 {
					leaks = append(leaks, fmt.Sprintf("%s: %.80q", name, content[max(0, i-20):]))
				}
			}
		}
		Expect(leaks).To(BeEmpty())
	})
})
