package promises_test

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

var _ = It("keeps keys, passphrases, Env values and kubeconfigs out of errors, logs and events", func(spec context.Context) {
	const passphrase, envValue = "correct horse battery", "env-token-4711"
	secrets := []string{passphrase, envValue}
	// The start of a key's text is the same for all keys.
	addKeys := func(text []byte) {
		for _, key := range regexp.MustCompile(`(?s)PRIVATE KEY-----\n(.*?)-----END`).FindAllSubmatch(text, -1) {
			secrets = append(secrets, strings.Fields(string(key[1]))[1:4]...)
		}
	}
	said := gbytes.NewBuffer()
	observe := func(e flow.Event) { fmt.Fprintf(said, "%+v\n", e) }
	ctx := logr.NewContext(spec, funcr.New(func(_, line string) { fmt.Fprintln(said, line) }, funcr.Options{Verbosity: 10}))
	mustFail := func(name string, run func(context.Context) error) {
		GinkgoHelper()
		g := flow.New("secrets")
		g.Add(flow.Task{Name: name, Run: run})
		_, err := g.Run(ctx, flow.Options{Observer: observe})
		Expect(err).To(HaveOccurred(), name) // any error will do: what counts is that it holds no secret
		exit, _ := errors.AsType[*sshtarget.ExitError](err)
		fmt.Fprintf(said, "%+v\n", err)
		if exit != nil {
			fmt.Fprintf(said, "%s\n", exit.Stderr)
		}
	}

	By("reading keys")
	_, private, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	block, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte(passphrase))
	Expect(err).NotTo(HaveOccurred())
	key := pem.EncodeToMemory(block)
	addKeys(key)
	secrets = append(secrets, base64.StdEncoding.EncodeToString(private.Seed()), fmt.Sprintf("%d", private[:8])[1:20])
	for name, input := range map[string][2][]byte{
		"no passphrase": {key, nil}, "a wrong one": {key, []byte(passphrase + "!")},
		"a cut key": {key[:len(key)-60], []byte(passphrase)}, "swapped arguments": {[]byte(passphrase), key},
	} {
		mustFail(name, func(context.Context) error { _, err := sshtarget.ParseKey(input[0], input[1]); return err })
	}

	By("logging in")
	env := bootstraptest.New(GinkgoT(), bootstraptest.Options{})
	env.Config.Observer = observe
	conn, err := bootstrap.Run(ctx, env.Config)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Disconnect)
	var stored corev1.SecretList
	Expect(env.Client.List(ctx, &stored)).To(Succeed())
	before := len(secrets)
	for _, secret := range stored.Items {
		for _, value := range secret.Data {
			addKeys(value)
		}
	}
	Expect(len(secrets)).To(BeNumerically(">", before), "found none of the bastion's keys")
	stranger, err := ssh.NewSignerFromKey(private)
	Expect(err).NotTo(HaveOccurred())
	mustFail("a refused key", func(ctx context.Context) error {
		config := env.Config
		config.SSH.Signers, config.Timeouts.Login = []ssh.Signer{stranger}, 300*time.Millisecond
		_, err := bootstrap.Attach(ctx, config)
		return err
	})

	By("running commands")
	machine := env.Machines()[0]
	env.Handle("blab", func(_ context.Context, p *bootstraptest.Process) int {
		_, _ = io.WriteString(p.Stderr, strings.Join(p.Command.Env, " "))
		return 1
	})
	env.Handle("drop", func(context.Context, *bootstraptest.Process) int { machine.Disconnect(); return 0 })
	command := func(name, variable string) *sshtarget.Cmd {
		host, err := conn.Connect(ctx, machine.Name)
		Expect(err).NotTo(HaveOccurred())
		cmd := host.Sudo().Command(name)
		cmd.Env = []string{variable}
		return cmd
	}
	mustFail("a command that prints it", command("blab", "TOKEN="+envValue).Run)
	mustFail("a value without a name", command("blab", envValue).Run)
	mustFail("a lost link", command("drop", "TOKEN="+envValue).Run)
	job, err := command("blab", "TOKEN="+envValue).Detach(ctx, "job")
	Expect(err).NotTo(HaveOccurred())
	mustFail("a job that prints it", job.Wait)

	By("using kubeconfigs")
	kubeconfig := string(machine.ServeAPI(6443, http.NotFoundHandler()))
	parsed, err := clientcmd.Load([]byte(kubeconfig))
	Expect(err).NotTo(HaveOccurred())
	token := parsed.AuthInfos[parsed.Contexts[parsed.CurrentContext].AuthInfo].Token
	Expect(token).NotTo(BeEmpty())
	secrets = append(secrets, token)
	for name, text := range map[string]string{
		"no YAML": token + ": [", "a wrong type": "users: " + token,
		"plain HTTP": strings.Replace(kubeconfig, "https://", "http://admin:"+token+"@", 1),
	} {
		mustFail(name, func(ctx context.Context) error {
			_, err := conn.RESTConfig(ctx, machine.Name, []byte(text))
			return err
		})
	}

	Expect(string(said.Contents())).To(And(ContainSubstring("TOKEN=***"), ContainSubstring("Logged in over SSH")))
	for _, secret := range secrets {
		Expect(string(said.Contents())).NotTo(ContainSubstring(secret))
	}
})
