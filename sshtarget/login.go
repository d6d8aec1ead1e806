package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// login is one try at one address.
type login struct {
	name, addr string
	config     Config
	routines   *routines
	heard      func()                                     // the server has sent its first byte
	takeTurn   func(context.Context, ssh.PublicKey) error // before keys are offered to the server with this host key

	mu      sync.Mutex // x/crypto calls back from its own goroutines
	wire    *wire
	hostKey ssh.PublicKey // once trusted
	keyErr  error
	banner  string
	verdict bool // the banner answered a key, as those of PAM's account check do
	methods []string
}

func (lg *login) run(ctx context.Context) (*link, error) {
	timeout := fmt.Errorf("no login within %s: %w", lg.config.DialTimeout, context.DeadlineExceeded)
	ctx, cancel := context.WithTimeoutCause(ctx, lg.config.DialTimeout, timeout)
	defer cancel()

	knownTypes, err := lg.config.HostKeys.Algorithms(ctx, lg.name)
	if err != nil {
		return nil, err
	}
	conn, err := lg.config.Via.DialContext(ctx, "tcp", lg.addr)
	if err != nil {
		return nil, err
	}
	lg.wire = &wire{Conn: conn, heard: lg.heard, slowWrite: lg.config.KeepAlive / 100}

	// Closing is the one way to interrupt a handshake that works on any Dialer.
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	sshConn, channels, requests, err := ssh.NewClientConn(lg.wire, lg.addr, lg.clientConfig(ctx, knownTypes))
	var client *ssh.Client
	if err == nil {
		client = ssh.NewClient(sshConn, channels, requests) // even if too late, so that the channels are drained
	}
	if !stop() {
		return nil, lg.explain(context.Cause(ctx))
	}
	if err != nil {
		return nil, lg.explain(err)
	}

	lg.wire.loggedIn.Store(true)
	l := &link{client: client, addr: lg.addr, hostKey: lg.trustedKey(), done: make(chan struct{}), wire: lg.wire, routines: lg.routines}
	l.start(lg.config.KeepAlive)
	return l, nil
}

func (lg *login) clientConfig(ctx context.Context, knownTypes []string) *ssh.ClientConfig {
	// The library's defaults lack the large groups that hardened servers insist
	// on, and hold a key exchange with SHA-1.
	sound := ssh.SupportedAlgorithms()
	return &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: sound.KeyExchanges, Ciphers: sound.Ciphers, MACs: sound.MACs},
		User:              lg.config.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(bindSigners(ctx, lg.config.Signers)...)},
		HostKeyAlgorithms: hostKeyAlgorithms(knownTypes),
		HostKeyCallback:   func(_ string, _ net.Addr, key ssh.PublicKey) error { return lg.checkHostKey(ctx, key) },
		BannerCallback: func(message string) error {
			lg.mu.Lock()
			defer lg.mu.Unlock()
			lg.banner, lg.verdict = clipRemote(message), lg.methods != nil
			return nil
		},
		AuthCallback: func(auth *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
			lg.mu.Lock()
			defer lg.mu.Unlock()
			lg.methods = auth.AllowedMethods
			return nil, nil // go on with Auth
		},
	}
}

func (lg *login) checkHostKey(ctx context.Context, key ssh.PublicKey) error {
	// Every later key exchange calls back too, long after ctx has ended.
	if trusted := lg.trustedKey(); trusted != nil {
		if !sameKey(plainKey(trusted), plainKey(key)) {
			return fmt.Errorf("%w: it changed from %s to %s during the connection", ErrHostKeyMismatch, fingerprints(trusted), fingerprints(key))
		}
		return nil
	}
	err := lg.config.HostKeys.Check(ctx, lg.name, lg.addr, key)
	if err == nil {
		err = lg.takeTurn(ctx, key)
	}
	lg.mu.Lock()
	defer lg.mu.Unlock()
	if lg.keyErr = err; err == nil {
		lg.hostKey = key
	}
	return err
}

func (lg *login) trustedKey() ssh.PublicKey {
	lg.mu.Lock()
	defer lg.mu.Unlock()
	return lg.hostKey
}

// explain turns the failure of a handshake into words that a user can act on.
func (lg *login) explain(err error) error {
	greeting, isSSH := lg.wire.greeting()
	lg.mu.Lock()
	defer lg.mu.Unlock()
	if lg.keyErr != nil {
		return lg.keyErr
	}
	disagreement, disagreed := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	switch text := strings.ToLower(err.Error()); {
	case disagreed:
		err = fmt.Errorf("no %s algorithm in common: the server offers %q; let its sshd_config allow one of %s",
			disagreement.What, clipRemote(strings.Join(disagreement.RequestedAlgorithms, ",")), strings.Join(disagreement.SupportedAlgorithms, ","))
	// x/crypto exports no types for the next two.
	case strings.Contains(text, "too many authentication failures"):
		err = fmt.Errorf("%w for user %q: the server hung up after too many wrong keys (MaxAuthTries), and we have %d; "+
			"put the right key first in Config.Signers, or choose it with IdentityFile and IdentitiesOnly in ssh_config",
			ErrAuth, lg.config.User, len(lg.config.Signers))
	case strings.Contains(text, "unable to authenticate"):
		err = fmt.Errorf("%w for user %q: %s", ErrAuth, lg.config.User, lg.whyRefused())
	case hungUp && lg.verdict:
		err = fmt.Errorf("%w for user %q: the account may not log in now", ErrAuth, lg.config.User)
	case hungUp:
		err = errors.New("the server hung up before the login")
	default:
		err = clippedError{err}
	}
	switch {
	case lg.banner != "":
		return fmt.Errorf("%w; the server said %q", err, lg.banner)
	case strings.HasPrefix(greeting, "Not allowed at this time"):
		return fmt.Errorf("%w; the server said %q (it is over MaxStartups, or PerSourcePenalties blocks our address)", err, greeting)
	case greeting != "" && !isSSH:
		return fmt.Errorf("%w; the server said %q", err, greeting)
	}
	return err
}

func (lg *login) whyRefused() string {
	if !slices.Contains(lg.methods, "publickey") {
		return fmt.Sprintf("the server asks for %q, and only keys are supported", clipRemote(strings.Join(lg.methods, ",")))
	}
	var offered []string
	for _, signer := range lg.config.Signers {
		name := fingerprints(signer.PublicKey())
		if cert, ok := signer.PublicKey().(*ssh.Certificate); ok && cert.ValidBefore <= uint64(time.Now().Unix()) {
			name += " (expired)"
		}
		offered = append(offered, name)
	}
	return "check the user name, and that the machine authorizes " + strings.Join(offered, " or ")
}

// penalty returns what the failed login has cost us at the server.
func (lg *login) penalty() time.Duration {
	if lg.trustedKey() != nil {
		return failedLoginPenalty
	}
	if lg.wire != nil {
		if _, isSSH := lg.wire.greeting(); isSSH {
			return noLoginPenalty
		}
	}
	return 0
}
