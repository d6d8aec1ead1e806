package sshconfig

import (
	"slices"
	"strings"
)

// treatment is what becomes of a keyword.
type treatment int

const (
	ignored   treatment = iota
	structure           // decides which lines apply
	single              // the first line counts, and has one value
	list                // the first line counts
	repeated            // every line counts, and has one value
	lacking             // an error, unless turned off
)

func keywords() map[string]treatment {
	return map[string]treatment{
		"host": structure, "match": structure, "include": structure,

		"hostname": single, "port": single, "user": single, "proxyjump": single, "addressfamily": single,
		"identitiesonly": single, "identityagent": single, "hostkeyalias": single, "stricthostkeychecking": single,
		"connecttimeout": single, "serveraliveinterval": single,

		"userknownhostsfile": list, "globalknownhostsfile": list,
		"identityfile": repeated, "certificatefile": repeated,

		"proxycommand": lacking, "bindaddress": lacking, "bindinterface": lacking, "canonicalizehostname": lacking,
		"knownhostscommand": lacking, "revokedhostkeys": lacking, "refuseconnection": lacking,
	}
}

func isRelevant(keyword string) bool { return keywords()[keyword] != ignored }

// intended returns the relevant keyword of which this one is a misspelling.
// OpenSSH rejects every keyword that it does not know. We cannot know those of
// its later versions, but must not go direct because of a "ProxyJmp".
func intended(keyword string) (string, bool) {
	for known := range keywords() {
		if keyword != known+"2" && oneSlipApart(keyword, known) { // some have an old twin that ends in 2
			return known, true
		}
	}
	return "", false
}

// oneSlipApart reports whether one letter was added, dropped, changed or
// swapped with its neighbour.
func oneSlipApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) == 1
	}
	swapped := len(a) > 1 && b == a[1:2]+a[:1]+a[2:]
	return a[1:] == b || a == b[1:] || a[1:] == b[1:] || swapped
}

func isOneOf(value string, choices ...string) bool {
	return slices.Contains(choices, strings.ToLower(value))
}
