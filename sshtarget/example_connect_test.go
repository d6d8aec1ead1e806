package sshtarget_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/sshtarget"
)

func ExampleFromAddresses() {
	addresses := []corev1.NodeAddress{
		{Type: corev1.NodeHostName, Address: "machine-cp-0"},
		{Type: corev1.NodeInternalIP, Address: "192.0.2.7"},
	}
	target, _ := sshtarget.FromAddresses("cp-0", addresses, sshtarget.ViaBastion)
	fmt.Println(target.Addrs)

	_, err := sshtarget.FromAddresses("cp-0", addresses, sshtarget.Direct)
	fmt.Println(err)
	// Output:
	// [192.0.2.7 machine-cp-0]
	// machine cp-0 has no external address, only Hostname "machine-cp-0", InternalIP "192.0.2.7": reach it through a bastion
}

func ExampleWait() {
	addr, hostKey, loginKey, stop := startExampleServer()
	defer stop()

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	conn, err := sshtarget.Wait(ctx, sshtarget.Target{Name: "cp-0", Addrs: []string{addr}}, sshtarget.Config{
		User:     "gardener",
		Signers:  []ssh.Signer{loginKey},
		HostKeys: sshtarget.Pinned(hostKey),
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer conn.Close()
	fmt.Println(conn.Name(), "showed an", conn.HostKey().Type(), "key")
	// Output: cp-0 showed an ssh-ed25519 key
}

func ExampleKnownHostsFile() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// Two servers in turn claim to be cp-0. The first is remembered.
	for range 2 {
		addr, _, loginKey, stop := startExampleServer()
		conn, err := sshtarget.Dial(context.Background(), sshtarget.Target{Name: "cp-0", Addrs: []string{addr}}, sshtarget.Config{
			User:     "gardener",
			Signers:  []ssh.Signer{loginKey},
			HostKeys: sshtarget.KnownHostsFile(dir + "/known_hosts"),
		})
		fmt.Println("mismatch:", errors.Is(err, sshtarget.ErrHostKeyMismatch))
		if err == nil {
			_ = conn.Close()
		}
		stop()
	}
	// Output:
	// mismatch: false
	// mismatch: true
}

func ExampleConn_Forward() {
	conn := dialExampleServer()
	defer conn.Close()

	local, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		fmt.Println(err)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	// Until ctx ends, local.Addr() leads to the machine's API server.
	err = conn.Forward(ctx, local, "localhost:6443")
	fmt.Println("time is up:", errors.Is(err, context.DeadlineExceeded))
	// Output: time is up: true
}

// Code that closes what it is given can get a borrowed Conn.
func ExampleConn_Borrow() {
	conn := dialExampleServer()
	defer conn.Close()

	_ = conn.Borrow().Close()
	fmt.Println("still connected:", conn.Connected())
	// Output: still connected: true
}

// This accepts only hosts that are already known, like StrictHostKeyChecking=yes.
func ExampleKnownHosts() {
	login := func(ctx context.Context, target sshtarget.Target, key ssh.Signer) (*sshtarget.Conn, error) {
		conn, err := sshtarget.Dial(ctx, target, sshtarget.Config{
			User: "admin", Port: 2222, Signers: []ssh.Signer{key},
			HostKeys: sshtarget.KnownHosts{Files: []string{"/etc/ssh/ssh_known_hosts"}, Strict: true},
		})
		if errors.Is(err, sshtarget.ErrAuth) {
			return nil, fmt.Errorf("the host is the right one, but does not accept our key: %w", err)
		}
		return conn, err
	}
	_ = login
}

// dialExampleServer returns a login to a stand-in for a machine.
func dialExampleServer() *sshtarget.Conn {
	addr, hostKey, loginKey, stop := startExampleServer()
	conn, err := sshtarget.Dial(context.Background(), sshtarget.Target{Addrs: []string{addr}},
		sshtarget.Config{User: "gardener", Signers: []ssh.Signer{loginKey}, HostKeys: sshtarget.Pinned(hostKey)})
	stop() // the login stays
	if err != nil {
		log.Fatal(err)
	}
	return conn
}

// startExampleServer stands in for a machine. It accepts one login.
func startExampleServer() (addr string, hostKey ssh.PublicKey, loginKey ssh.Signer, stop func()) {
	_, private, _ := ed25519.GenerateKey(nil)
	key, err := ssh.NewSignerFromKey(private)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			if _, _, requests, err := ssh.NewServerConn(conn, config); err == nil {
				ssh.DiscardRequests(requests)
			}
		}
	}()
	return listener.Addr().String(), key.PublicKey(), key, func() { _ = listener.Close() }
}
