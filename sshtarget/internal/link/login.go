package link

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

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// login is one try at one address: the TCP connection and the SSH handshake.
type login struct {
	addr       string
	config     Config
	goroutines *goroutines
	// beforeAuth is called once the host key is trusted, before our keys are offered.
	beforeAuth func(context.Context, ssh.PublicKey) error
	conn       watchedConn
	timer      loginTimer

	mu      sync.Mutex    // x/crypto calls back from its own goroutines
	hostKey ssh.PublicKey // once trusted
	keyErr  error
	methods []string // of authentication, as the server last listed them
	banner  string
	// lateBanner says that the banner came after authentication had begun. That
	// is how PAM explains that the account may not log in.
	lateBanner bool

	signErr     error          // of the last key that failed to sign
	nextAuth    ssh.AuthMethod // the keys after it, until they are offered
	askedPerson bool
}

func (lg *login) run(ctx context.Context) (*Link, error) {
	timeout := fmt.Errorf("no login within %s: %w", lg.config.DialTimeout, context.DeadlineExceeded)
	ctx, cancel := lg.timer.start(ctx, lg.config.DialTimeout, timeout)
	defer cancel()
	l, err := lg.connect(ctx)
	switch {
	case !errors.Is(context.Cause(ctx), timeout) || !errors.Is(err, context.Canceled):
		return l, err
	case errors.Is(err, timeout): // it names the hop that was slow
		return nil, timeoutError{err}
	}
	return nil, timeout
}

func (lg *login) connect(ctx context.Context) (*Link, error) {
	knownTypes, err := lg.config.HostKeys.Algorithms(ctx, lg.config.Name)
	if err != nil {
		return nil, err
	}
	conn, err := lg.config.Dial(ctx, "tcp", lg.addr)
	if err != nil {
		return nil, err
	}
	lg.conn.Conn, lg.conn.slowWrite = conn, lg.config.KeepAlive/100

	// The handshake takes no context. Closing the connection is the only way to
	// interrupt it that works with every Dialer.
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	sshConn, channels, requests, err := ssh.NewClientConn(&lg.conn, lg.addr, lg.clientConfig(ctx, knownTypes))
	var client *ssh.Client
	if err == nil {
		client = ssh.NewClient(sshConn, channels, requests) // even after a cancellation, so that the channels are drained
	}
	interrupted := !stop()
	if interrupted {
		err = context.Cause(ctx)
	}
	if err != nil {
		err = lg.explain(ctx, err)
		if command, ok := conn.(interface{ ProxyStderr() string }); ok && command.ProxyStderr() != "" {
			err = fmt.Errorf("%w; the proxy command said %q", err, command.ProxyStderr())
		}
		return nil, err
	}

	lg.conn.loggedIn.Store(true)
	return newLink(client, lg), nil
}

func (lg *login) clientConfig(ctx context.Context, knownTypes []string) *ssh.ClientConfig {
	// We do not use x/crypto's defaults. They lack the large Diffie-Hellman
	// groups that hardened servers require, and include a key exchange with
	// SHA-1.
	secure := ssh.SupportedAlgorithms()
	return &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: secure.KeyExchanges, Ciphers: secure.Ciphers, MACs: secure.MACs},
		User:              lg.config.User,
		Auth:              []ssh.AuthMethod{lg.offer(lg.config.Signers(ctx))},
		HostKeyAlgorithms: hostkey.Algorithms(knownTypes),
		HostKeyCallback:   func(_ string, _ net.Addr, key ssh.PublicKey) error { return lg.checkHostKey(ctx, key) },
		BannerCallback: func(message string) error {
			lg.mu.Lock()
			defer lg.mu.Unlock()
			lg.banner, lg.lateBanner = clip(message), lg.methods != nil
			return nil
		},
		AuthCallback: func(auth *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
			lg.mu.Lock()
			defer lg.mu.Unlock()
			lg.methods = auth.AllowedMethods
			next := lg.nextAuth
			lg.nextAuth = nil
			return next, nil // nil: go on with Auth
		},
	}
}

func (lg *login) checkHostKey(ctx context.Context, key ssh.PublicKey) error {
	// x/crypto also calls this at every rekeying, long after ctx has ended. The
	// key then only has to be the same as before.
	if trusted := lg.trustedKey(); trusted != nil {
		if !hostkey.Same(hostkey.Plain(trusted), hostkey.Plain(key)) {
			return fmt.Errorf("%w: it changed from %s to %s during the connection", hostkey.ErrMismatch, hostkey.Fingerprints(trusted), hostkey.Fingerprints(key))
		}
		return nil
	}
	err := lg.config.HostKeys.Check(ctx, lg.config.Name, lg.addr, key)
	if err == nil {
		err = lg.beforeAuth(ctx, key)
	}
	lg.mu.Lock()
	defer lg.mu.Unlock()
	lg.keyErr = err
	if err == nil {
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
func (lg *login) explain(ctx context.Context, err error) error {
	greeting, isSSH := lg.conn.greeting()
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
			disagreement.What, clip(strings.Join(disagreement.RequestedAlgorithms, ",")), strings.Join(disagreement.SupportedAlgorithms, ","))
	// x/crypto exports no types for the next three.
	case strings.Contains(text, "too many authentication failures"):
		err = fmt.Errorf("%w for user %q: the server hung up after too many wrong keys (MaxAuthTries), and we have %d; "+
			"put the right key first, or choose it with IdentityFile and IdentitiesOnly in ssh_config",
			ErrAuth, lg.config.User, len(lg.config.Signers(ctx)))
	case strings.Contains(text, "unable to authenticate") && lg.signErr != nil:
		err = fmt.Errorf("%w for user %q: %w", ErrAuth, lg.config.User, lg.signErr)
	case strings.Contains(text, "unable to authenticate"):
		err = fmt.Errorf("%w for user %q: %s", ErrAuth, lg.config.User, lg.whyRefused(ctx))
	case hungUp && lg.lateBanner:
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

func (lg *login) whyRefused(ctx context.Context) string {
	if !slices.Contains(lg.methods, "publickey") {
		return fmt.Sprintf("the server asks for %q, and only keys are supported", clip(strings.Join(lg.methods, ",")))
	}
	var offered []string
	for _, signer := range lg.config.Signers(ctx) {
		name := hostkey.Fingerprints(signer.PublicKey())
		if cert, ok := signer.PublicKey().(*ssh.Certificate); ok && cert.ValidBefore <= uint64(time.Now().Unix()) {
			name += " (expired)"
		}
		offered = append(offered, name)
	}
	return "check the user name, and that the machine authorizes " + strings.Join(offered, " or ")
}

// penalty returns the penalty that sshd gives us for this failed login; see
// penalties.go.
func (lg *login) penalty() time.Duration {
	if lg.trustedKey() != nil {
		return failedLoginPenalty
	}
	if _, isSSH := lg.conn.greeting(); isSSH {
		return noLoginPenalty
	}
	return 0
}

// answered reports whether the server has sent anything yet.
func (lg *login) answered() bool { return lg.conn.received.Load() > 0 }
