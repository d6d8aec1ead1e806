package lab

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// nameServer is where provider-local sends its DNS updates.
const nameServer = "ns.local.gardener.cloud"

// Addresses returns what provider-local has published under a name.
func (l *Lab) Addresses(name string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.records[name])
}

func (l *Lab) startDNS(context.Context) error {
	socket, err := net.ListenPacket("udp", net.JoinHostPort(l.address(), "53"))
	if err != nil {
		return err
	}
	started := make(chan struct{})
	server := &dns.Server{
		PacketConn: socket, Handler: dns.HandlerFunc(l.updateRecords), NotifyStartedFunc: func() { close(started) },
		MsgAcceptFunc: func(dns.Header) dns.MsgAcceptAction { return dns.MsgAccept }, // the default refuses updates
	}
	go func() { _ = server.ActivateAndServe() }()
	<-started
	l.onClose(server.Shutdown)
	return nil
}

func (l *Lab) updateRecords(w dns.ResponseWriter, update *dns.Msg) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, record := range update.Ns {
		name := strings.TrimSuffix(record.Header().Name, ".")
		if a, isAddress := record.(*dns.A); isAddress && record.Header().Class == dns.ClassINET {
			l.records[name] = append(l.records[name], a.A.String())
		} else {
			delete(l.records, name)
		}
	}
	_ = w.WriteMsg(new(dns.Msg).SetReply(update))
}
