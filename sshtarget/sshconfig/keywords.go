package sshconfig

import (
	"slices"
	"strings"
)

// treatment says how the lines with a keyword are read.
type treatment int

const (
	ignored     treatment = iota
	structure             // decides which lines apply
	single                // the first line counts, and has one value
	list                  // the first line counts
	repeated              // every line counts, and has one value
	unsupported           // an error, unless turned off
)

func keywords() map[string]treatment {
	return map[string]treatment{
		"host": structure, "match": structure, "include": structure,

		"hostname": single, "port": single, "user": single, "proxyjump": single, "addressfamily": single,
		"identitiesonly": single, "identityagent": single, "hostkeyalias": single, "stricthostkeychecking": single,
		"connecttimeout": single, "serveraliveinterval": single,

		"userknownhostsfile": list, "globalknownhostsfile": list,
		"identityfile": repeated, "certificatefile": repeated,

		"proxycommand": unsupported, "bindaddress": unsupported, "bindinterface": unsupported, "canonicalizehostname": unsupported,
		"knownhostscommand": unsupported, "revokedhostkeys": unsupported, "refuseconnection": unsupported,
	}
}

func isRelevant(keyword string) bool { return keywords()[keyword] != ignored }

func isOneOf(value string, choices ...string) bool {
	return slices.Contains(choices, strings.ToLower(value))
}
