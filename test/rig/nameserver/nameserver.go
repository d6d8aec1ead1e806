// Package nameserver is a name server for tests, so that none asks the machine's own.
package nameserver

import (
	"context"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Entry is what the server knows of a name. The zero value is a name that does not exist.
type Entry struct {
	// Addresses are its A and AAAA records.
	Addresses []netip.Addr
	// Alias is its CNAME record, with a final dot. The target does not exist.
	Alias string
	// Zone gives it an NS record.
	Zone bool
	// Failure is the code of every answer, such as a refusal.
	Failure dnsmessage.RCode
}

// NoHosts describes a DNS in which every domain of two labels is a zone, and is empty.
func NoHosts(name string) Entry { return Entry{Zone: strings.Count(name, ".") == 1} }

// Serve answers on socket until that is closed. find gets names without the final dot.
func Serve(socket net.PacketConn, find func(name string) Entry) {
	packet := make([]byte, 1500)
	for {
		n, from, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		reply := answer(query, find(strings.TrimSuffix(query.Questions[0].Name.String(), ".")))
		if data, err := reply.Pack(); err == nil {
			_, _ = socket.WriteTo(data, from) // the client asks again
		}
	}
}

func answer(query dnsmessage.Message, entry Entry) dnsmessage.Message {
	question := query.Questions[0]
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionAvailable: true, RCode: entry.Failure},
		Questions: query.Questions,
	}
	if entry.Failure != dnsmessage.RCodeSuccess {
		return reply
	}
	add := func(body dnsmessage.ResourceBody) {
		reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: body})
	}
	for _, ip := range entry.Addresses {
		if ip.Is4() && question.Type == dnsmessage.TypeA {
			add(&dnsmessage.AResource{A: ip.As4()})
		} else if ip.Is6() && question.Type == dnsmessage.TypeAAAA {
			add(&dnsmessage.AAAAResource{AAAA: ip.As16()})
		}
	}
	if entry.Zone && question.Type == dnsmessage.TypeNS {
		add(&dnsmessage.NSResource{NS: question.Name})
	}
	if entry.Alias != "" {
		add(&dnsmessage.CNAMEResource{CNAME: dnsmessage.MustNewName(entry.Alias)})
	}
	// An alias is followed unless it is what was asked for, and the code is then about its target.
	if exists := len(entry.Addresses) > 0 || entry.Zone || entry.Alias != "" && question.Type == dnsmessage.TypeCNAME; !exists {
		reply.RCode = dnsmessage.RCodeNameError
	}
	return reply
}

// Resolver returns a resolver that asks only the server at addr.
func Resolver(addr string) *net.Resolver {
	return &net.Resolver{PreferGo: true, StrictErrors: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", addr)
	}}
}
