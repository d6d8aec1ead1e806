package bootstraptest

import (
	"context"
	"net"
)

// These methods make the fake network a handover.Resolver, so that a test's
// handover asks no real name server. Every zone exists, and holds no host.

func (n internet) LookupHost(_ context.Context, name string) ([]string, error) {
	if reason := n.env.checkFailure("new-shoot"); reason != "" {
		return nil, &net.DNSError{Name: name, Err: reason}
	}
	return nil, noSuchHost(name)
}

func (internet) LookupCNAME(_ context.Context, name string) (string, error) {
	return "", noSuchHost(name)
}

func (internet) LookupNS(_ context.Context, name string) ([]*net.NS, error) {
	return []*net.NS{{Host: name}}, nil
}

func noSuchHost(name string) error {
	return &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
}
