package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

const (
	windowsPipePrefix = `\\.\pipe\`
	// agentTimeout is long, since a person may have to confirm a signature or
	// touch a hardware key.
	agentTimeout = 2 * time.Minute
)

// Agent returns a signer for each key and certificate in the ssh-agent at
// socket, and an error if it holds none. An empty socket means $SSH_AUTH_SOCK,
// or else, on Windows, the pipe of OpenSSH's agent. Each signature opens its
// own connection, so there is nothing to close. The agent is never forwarded.
//
// A signature may take two minutes, for a person to confirm it or to touch a
// hardware key. If the agent refuses, the login goes on with the next key.
func Agent(ctx context.Context, socket string) ([]ssh.Signer, error) {
	socket = cmp.Or(socket, os.Getenv("SSH_AUTH_SOCK"))
	if socket == "" && runtime.GOOS == "windows" {
		socket = windowsPipePrefix + "openssh-ssh-agent"
	}
	if socket == "" {
		return nil, errors.New("no ssh-agent: SSH_AUTH_SOCK is not set")
	}
	var signers []ssh.Signer
	err := askAgent(ctx, socket, func(a agent.ExtendedAgent) error {
		keys, err := a.List()
		if err != nil {
			return err
		}
		for _, key := range keys {
			if public, err := ssh.ParsePublicKey(key.Blob); err == nil { // else a type that we could not offer
				signers = append(signers, agentSigner{ctx: context.Background(), socket: socket, key: public})
			}
		}
		if len(signers) == 0 {
			return errors.New("it holds no key; add one with ssh-add")
		}
		return nil
	})
	return signers, err
}

func askAgent(ctx context.Context, socket string, ask func(agent.ExtendedAgent) error) error {
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	conn, err := dialAgent(ctx, socket)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		err = ask(agent.NewClient(conn))
	}
	if err != nil {
		return fmt.Errorf("ssh-agent at %s: %w", socket, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func dialAgent(ctx context.Context, socket string) (io.ReadWriteCloser, error) {
	if strings.HasPrefix(socket, windowsPipePrefix) {
		return os.OpenFile(socket, os.O_RDWR, 0)
	}
	return new(net.Dialer).DialContext(ctx, "unix", socket)
}

type agentSigner struct {
	ctx    context.Context // ssh.Signer's methods take none
	socket string
	key    ssh.PublicKey
	cert   *ssh.Certificate // shown in place of key, if set
}

// bindSigners returns a copy of signers in which the agent's keys stop waiting
// for a signature when ctx ends.
func bindSigners(ctx context.Context, signers []ssh.Signer) []ssh.Signer {
	bound := slices.Clone(signers)
	for i, signer := range bound {
		if s, ok := signer.(agentSigner); ok {
			s.ctx = ctx
			bound[i] = s
		}
	}
	return bound
}

func (s agentSigner) PublicKey() ssh.PublicKey {
	if s.cert != nil {
		return s.cert
	}
	return s.key
}

func (s agentSigner) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(rand, data, "")
}

func (s agentSigner) SignWithAlgorithm(_ io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
	var flags agent.SignatureFlags
	switch algorithm {
	case ssh.KeyAlgoRSASHA256:
		flags = agent.SignatureFlagRsaSha256
	case ssh.KeyAlgoRSASHA512:
		flags = agent.SignatureFlagRsaSha512
	}
	err = askAgent(s.ctx, s.socket, func(a agent.ExtendedAgent) (err error) {
		signature, err = a.SignWithFlags(s.key, data, flags)
		return err
	})
	return signature, err
}
