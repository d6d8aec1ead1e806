package sandbox_test

import (
	"context"
	"net"
	"os"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	if os.Getenv(programEnv) != "" {
		os.Exit(program())
	}
	sandbox.EnterTest()
	suite.Main(m)
}

func TestSandbox(t *testing.T) { suite.Run(t, "sandbox") }

func startHost(ctx context.Context, o sandbox.HostOptions) *sandbox.Host {
	GinkgoHelper()
	host, err := sandbox.StartHost(ctx, o)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(host.Close)
	return host
}

func loginOver(conn net.Conn, host *sandbox.Host, user string) (*ssh.Client, error) {
	c, channels, requests, err := ssh.NewClientConn(conn, host.Addr(), &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(host.Signer)},
		HostKeyCallback: ssh.FixedHostKey(host.HostKeys[0]), HostKeyAlgorithms: []string{host.HostKeys[0].Type()},
	})
	if err != nil {
		return nil, err
	}
	client := ssh.NewClient(c, channels, requests)
	DeferCleanup(func() { _ = client.Close() })
	return client, nil
}

func loginAs(host *sandbox.Host, user string) (*ssh.Client, error) {
	conn, err := net.Dial("tcp", host.Addr())
	if err != nil {
		return nil, err
	}
	return loginOver(conn, host, user)
}

func login(host *sandbox.Host) *ssh.Client {
	GinkgoHelper()
	client, err := loginAs(host, host.User)
	Expect(err).NotTo(HaveOccurred(), func() string { log, _ := host.Log(); return log })
	return client
}

// output returns what the command printed, followed by its error if it had one.
func output(client *ssh.Client, command string) string {
	session, err := client.NewSession()
	if err != nil {
		return err.Error()
	}
	defer session.Close()
	out, err := session.CombinedOutput(command)
	if err != nil {
		return string(out) + err.Error()
	}
	return string(out)
}
