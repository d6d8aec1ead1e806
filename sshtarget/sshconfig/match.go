package sshconfig

import (
	"net"
	"strings"

	"github.com/gardenboot/gardenboot/sshtarget/internal/address"
)

// match evaluates a Match line.
func (s *settings) match(d directive) scope {
	var result scope
	for args := d.args; len(args) > 0; {
		criterion, patterns, inline := strings.Cut(args[0], "=")
		criterion, negated := strings.CutPrefix(strings.ToLower(criterion), "!")
		args = args[1:]
		if !inline && !isOneOf(criterion, "all", "final", "canonical") {
			if len(args) == 0 {
				d.fault, result.undecided = d.errorf("%s needs a value", criterion), &d
				break
			}
			patterns, args = args[0], args[1:]
		}
		var holds bool
		switch criterion {
		case "all":
			holds = true
		case "final", "canonical":
			holds = s.final
			s.wantsFinal = s.wantsFinal || criterion == "final" && !negated
		case "host":
			holds = matchCommaList(strings.ToLower(patterns), strings.ToLower(s.hostName()))
		case "originalhost":
			holds = matchCommaList(strings.ToLower(patterns), strings.ToLower(s.alias))
		case "user":
			holds = matchCommaList(patterns, s.userName())
		case "localuser":
			holds = matchCommaList(patterns, s.login)
		case "tagged":
			holds = matchOptional(patterns, s.value("tag"))
		case "command": // as for "ssh NAME"
			holds = matchOptional(patterns, "")
		case "sessiontype":
			holds = matchCommaList(patterns, "shell")
		case "localnetwork":
			holds = onLocalNetwork(patterns)
		default:
			result.undecided = &d
			continue
		}
		result.skipped = result.skipped || holds == negated
	}
	return result
}

// matchOptional matches a value that may be unset. An unset one matches only
// the empty pattern.
func matchOptional(patterns, value string) bool {
	if value == "" {
		return patterns == ""
	}
	return matchCommaList(patterns, value)
}

// onLocalNetwork reports whether this machine has an address in one of the
// comma-separated ranges.
func onLocalNetwork(ranges string) bool {
	addrs, _ := net.InterfaceAddrs()
	for text := range strings.SplitSeq(ranges, ",") {
		_, network, err := net.ParseCIDR(text)
		for _, addr := range addrs {
			if own, ok := addr.(*net.IPNet); ok && (own.IP.Equal(net.ParseIP(text)) || err == nil && network.Contains(own.IP)) {
				return true
			}
		}
	}
	return false
}

func matchCommaList(patterns, name string) bool {
	return address.MatchPatterns(strings.Split(patterns, ","), name)
}
