package health_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const adminConf = "/etc/kubernetes/admin.conf"

var _ = Describe("Check", suite.FakeClock, func() {
	var (
		env           *bootstraptest.Env
		config        bootstrap.Config
		first, worker *bootstraptest.Machine
	)
	BeforeEach(func() {
		env = bootstraptest.New(GinkgoT(), bootstraptest.Options{})
		config = bootstrap.Config{SSH: env.Config.SSH, Static: []bootstrap.Machine{env.AddStatic("first"), env.AddStatic("worker")}}
		first, worker = env.Machines()[0], env.Machines()[1]
	})
	foundAlone := func(m *bootstraptest.Machine) { m.WriteFile(adminConf, m.ServeAPI(6443, nil), 0o600) }
	found := func(m *bootstraptest.Machine) {
		for _, other := range env.Machines() {
			other.Join()
		}
		foundAlone(m)
	}
	check := func(ctx context.Context, o health.Options) health.Report {
		GinkgoHelper()
		report, err := health.Check(ctx, config, o)
		Expect(err).NotTo(HaveOccurred())
		return report
	}
	editKubeconfig := func(edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) {
		GinkgoHelper()
		file, err := clientcmd.Load([]byte(first.Files()[adminConf].Content))
		Expect(err).NotTo(HaveOccurred())
		edit(file.Clusters["admin"], file.AuthInfos["admin"])
		data, err := clientcmd.Write(*file)
		Expect(err).NotTo(HaveOccurred())
		first.WriteFile(adminConf, data, 0o600)
	}

	It("reports a healthy cluster of self-managed machines, and runs no command", func(ctx context.Context) {
		found(first)
		report := check(ctx, health.Options{})
		Expect(report.Err()).To(Succeed())
		Expect(report.Pods).To(HaveLen(4))
		report.Pods = report.Pods[:1]
		Expect(json.Marshal(report)).To(MatchJSON(`{"healthy": true, "problems": [],
			"machines": [{"name": "first", "loggedIn": true, "apiServer": "ready"}, {"name": "worker", "loggedIn": true, "apiServer": "none"}],
			"nodes": [{"name": "first", "ready": true}, {"name": "worker", "ready": true}],
			"pods": [{"name": "etcd-first", "node": "first", "ready": true, "restarts": 0}]}`))
		Expect(env.Commands()).To(BeEmpty())
	})

	DescribeTable("names a fault, and passes it only if that little is expected",
		func(ctx context.Context, fault bootstraptest.ClusterFault, problem string, fails, passes health.Expect) {
			config.Static = config.Static[:1]
			foundAlone(first)
			env.FailCluster(fault)
			Expect(check(ctx, health.Options{}).Problems).To(ConsistOf(MatchRegexp(problem)))
			Expect(check(ctx, health.Options{Expect: fails}).Err()).To(MatchError(health.ErrUnhealthy))
			Expect(check(ctx, health.Options{Expect: passes}).Err()).To(Succeed())
		},
		Entry(nil, bootstraptest.APIServerDown, "^The API server on first does not answer: port 6443: .*refused", health.ExpectAPIServer, health.ExpectLogins),
		Entry(nil, bootstraptest.APIServerNotReady, "^The API server on first is not ready: .* fail: etcd$", health.ExpectAPIServer, health.ExpectLogins),
		Entry(nil, bootstraptest.NoNode, "^No Node has registered$", health.ExpectNode, health.ExpectAPIServer),
		Entry(nil, bootstraptest.NodeNotReady, "^Node first is not ready: no network plugin", health.ExpectReadyNode, health.ExpectNode),
		Entry(nil, bootstraptest.PodCrashing, "^Pod kube-scheduler-first is not ready: .*CrashLoopBackOff", health.ExpectAll, health.ExpectReadyNode),
	)

	It("finds the one API server of two that hangs, and lists the Nodes with the other", func(ctx context.Context) {
		found(worker)
		first.WriteFile(adminConf, []byte(worker.Files()[adminConf].Content), 0o600)
		listener, err := first.Listen(6443)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(listener.Close)
		report := check(ctx, health.Options{})
		Expect(report.Problems).To(ConsistOf(HavePrefix("The API server on first does not answer")))
		Expect(report.Nodes).To(HaveLen(2))
	})

	It("reports a machine that has not joined, and waits for its Node", func(ctx context.Context) {
		foundAlone(first)
		Expect(check(ctx, health.Options{}).Problems).To(ConsistOf(HavePrefix("Machine worker has not joined")))
		Expect(check(ctx, health.Options{Expect: health.ExpectReadyNode}).Err()).To(Succeed())
		time.AfterFunc(time.Minute, worker.Join)
		Expect(check(ctx, health.Options{Wait: time.Hour}).Err()).To(Succeed())
	})

	It("takes a stranger's Node for a machine's only if it does not know the machine's host name", func(ctx context.Context) {
		foundAlone(first)
		env.AddStatic("stranger")
		env.Machines()[2].Join()
		Expect(check(ctx, health.Options{}).Err()).To(Succeed())
		config.Static[1].Addresses = append(config.Static[1].Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: "worker"})
		Expect(check(ctx, health.Options{}).Problems).To(ConsistOf(HavePrefix("Machine worker has not joined")))
	})

	It("goes on waiting for init after a round in which it could not read the kubeconfig", func(ctx context.Context) {
		time.AfterFunc(time.Minute, func() { time.AfterFunc(2*time.Minute, worker.Down()) })
		time.AfterFunc(5*time.Minute, func() { found(first) })
		Expect(check(ctx, health.Options{Wait: time.Hour}).Err()).To(Succeed())
	})

	It("reports a machine that is down beside the rest", func(ctx context.Context) {
		found(first)
		worker.Down()
		report := check(ctx, health.Options{})
		Expect(report.Problems).To(ConsistOf(HavePrefix("The login to worker has failed")))
		Expect(report.Machines).To(HaveExactElements(HaveField("APIServer", health.Ready), And(HaveField("LoggedIn", false), HaveField("APIServer", health.Unknown))))
	})

	It("does not take machines without a cluster for healthy", func(ctx context.Context) {
		Expect(check(ctx, health.Options{}).Problems).To(ConsistOf(HavePrefix("No machine has " + adminConf)))
	})

	DescribeTable("does not call an API server down that", func(ctx context.Context, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo), want string) {
		found(first)
		editKubeconfig(edit)
		report := check(ctx, health.Options{})
		Expect(report.Machines[0].APIServer).To(Equal(health.Unknown))
		Expect(report.Problems).To(ConsistOf(And(ContainSubstring(want), Not(ContainSubstring("hunter2")))))
	},
		Entry("refuses our token", func(_ *clientcmdapi.Cluster, u *clientcmdapi.AuthInfo) { u.Token = "hunter2" }, "401 Unauthorized"),
		Entry("has another name's certificate", func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { c.TLSServerName = "other.test" }, "certificate"),
		Entry("has lost its token's file", func(_ *clientcmdapi.Cluster, u *clientcmdapi.AuthInfo) {
			u.Token, u.TokenFile = "", "/etc/kubernetes/admin-token"
		}, "admin-token"),
	)

	It("waits for a boot, for init and for a Node, and no longer", func(ctx context.Context) {
		time.AfterFunc(time.Minute, first.Down())
		time.AfterFunc(2*time.Minute, func() { found(first) })
		time.AfterFunc(3*time.Minute, env.FailCluster(bootstraptest.NoNode))
		began := time.Now()
		Expect(check(ctx, health.Options{Wait: time.Hour}).Err()).To(Succeed())
		Expect(time.Since(began)).To(BeNumerically("~", 3*time.Minute, 5*time.Second))
	})

	It("gives a slow login its time, however short the wait is", func(ctx context.Context) {
		found(first)
		time.AfterFunc(10*time.Second, worker.Down())
		Expect(check(ctx, health.Options{Wait: time.Second}).Err()).To(Succeed())
	})

	It("does not wait out its time when many workers come before the control plane", func(ctx context.Context) {
		for i := range 33 {
			config.Static = slices.Insert(config.Static, 0, env.AddStatic(fmt.Sprint("a-worker-", i)))
		}
		found(first)
		began := time.Now()
		Expect(check(ctx, health.Options{Wait: time.Minute}).Err()).To(Succeed())
		Expect(time.Since(began)).To(BeNumerically("<", time.Minute))
	})

	It("goes on waiting when the machine drops out and comes back", func(ctx context.Context) {
		found(first)
		time.AfterFunc(5*time.Minute, env.FailCluster(bootstraptest.NoNode))
		time.AfterFunc(time.Minute, func() {
			time.AfterFunc(2*time.Minute, first.Down())
			first.Disconnect()
		})
		Expect(check(ctx, health.Options{Wait: time.Hour}).Err()).To(Succeed())
	})

	It("follows admin.conf when gardenadm connect replaces it during the wait", func(ctx context.Context) {
		found(first)
		var token string
		editKubeconfig(func(_ *clientcmdapi.Cluster, u *clientcmdapi.AuthInfo) { token, u.Token = u.Token, "revoked" })
		time.AfterFunc(time.Minute, func() {
			defer GinkgoRecover()
			first.WriteFile("/etc/kubernetes/admin-token", []byte(token+"\n"), 0o600)
			editKubeconfig(func(c *clientcmdapi.Cluster, u *clientcmdapi.AuthInfo) {
				c.Server, u.Token, u.TokenFile = strings.TrimPrefix(c.Server, "https://"), "", "/etc/kubernetes/admin-token"
			})
		})
		Expect(check(ctx, health.Options{Wait: 2 * time.Minute}).Err()).To(Succeed())
	})

	It("ends with its context, and with what it saw last", func(ctx context.Context) {
		found(first)
		env.FailCluster(bootstraptest.NoNode)
		ctx, cancel := context.WithTimeout(ctx, 11*time.Second)
		defer cancel()
		report, err := health.Check(ctx, config, health.Options{Wait: time.Hour})
		Expect(err).To(MatchError(context.DeadlineExceeded))
		Expect(report.Problems).To(ConsistOf("No Node has registered"))
	})

	It("removes its Bastion after a wait in vain", func(ctx context.Context) {
		conn, err := bootstrap.Run(ctx, env.Config)
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.Close(ctx)).To(Succeed())
		config = env.Config
		found(env.Machines()[2])
		env.FailCluster(bootstraptest.APIServerDown)
		Expect(check(ctx, health.Options{Wait: 10 * time.Second}).Machines).To(ConsistOf(HaveField("APIServer", health.Down)))
		Expect(bastion.List(ctx, env.Client, "")).To(BeEmpty())
	})

	It("fails if it cannot look", func(ctx context.Context) {
		_, err := health.Check(ctx, config, health.Options{Expect: "much"})
		Expect(err).To(MatchError(ContainSubstring(`"much"`)))
		report, err := health.Check(ctx, bootstrap.Config{}, health.Options{})
		Expect(err).To(MatchError(bootstrap.ErrInvalidConfig))
		Expect(report.Healthy).To(BeFalse())
	})
})
