package sshconfig

import (
	"slices"
	"strings"
)

// treatment says how the lines with a keyword are read.
type treatment int

const (
	unknown     treatment = iota // an error, unless IgnoreUnknown lists it
	ignored                      // OpenSSH knows it, and it does not concern us
	structure                    // decides which lines apply
	single                       // the first line counts, and has one value
	list                         // the first line counts
	repeated                     // every line counts, and has one value
	unsupported                  // an error, unless turned off
)

func treatmentOf(keyword string) treatment {
	switch keyword {
	case "host", "match", "include":
		return structure
	case "hostname", "port", "user", "proxyjump", "proxyusefdpass", "addressfamily", "identitiesonly", "identityagent",
		"hostkeyalias", "stricthostkeychecking", "connecttimeout", "serveraliveinterval", "tag", "ignoreunknown":
		return single
	case "userknownhostsfile", "globalknownhostsfile", "proxycommand":
		return list
	case "identityfile", "certificatefile":
		return repeated
	case "bindaddress", "bindinterface", "canonicalizehostname", "knownhostscommand", "revokedhostkeys", "refuseconnection":
		return unsupported
	}
	if slices.Contains(strings.Fields(otherKeywords+vendorKeywords), keyword) {
		return ignored
	}
	return unknown
}

// otherKeywords are the rest of those that OpenSSH 10.5 takes, obsolete ones included.
const otherKeywords = `
	addkeystoagent afstokenpassing batchmode canonicaldomains canonicalizefallbacklocal canonicalizemaxdots
	canonicalizepermittedcnames casignaturealgorithms challengeresponseauthentication channeltimeout checkhostip cipher
	ciphers clearallforwardings compression compressionlevel connectionattempts controlmaster controlpath controlpersist
	dsaauthentication dynamicforward enableescapecommandline enablesshkeysign escapechar exitonforwardfailure
	fallbacktorsh fingerprinthash forkafterauthentication forwardagent forwardx11 forwardx11timeout forwardx11trusted
	gatewayports globalknownhostsfile2 gssapiauthentication gssapidelegatecredentials hashknownhosts
	hostbasedacceptedalgorithms hostbasedauthentication hostbasedkeytypes hostkeyalgorithms identityfile2 ipqos
	kbdinteractiveauthentication kbdinteractivedevices keepalive kerberosauthentication kerberostgtpassing kexalgorithms
	localcommand localforward loglevel logverbose macs nohostauthenticationforlocalhost numberofpasswordprompts
	obscurekeystroketiming passwordauthentication permitlocalcommand permitremoteopen pkcs11provider
	preferredauthentications protocol pubkeyacceptedalgorithms pubkeyacceptedkeytypes pubkeyauthentication rekeylimit
	remotecommand remoteforward requesttty requiredrsasize rhostsauthentication rhostsrsaauthentication
	rsaauthentication securitykeyprovider sendenv serveralivecountmax sessiontype setenv skeyauthentication
	smartcarddevice stdinnull streamlocalbindmask streamlocalbindunlink syslogfacility tcpkeepalive tisauthentication
	tunnel tunneldevice updatehostkeys useprivilegedport userknownhostsfile2 useroaming usersh verifyhostkeydns
	versionaddendum visualhostkey warnweakcrypto xauthlocation`

// vendorKeywords are those that Apple, Debian and Red Hat add.
const vendorKeywords = `
	applemultipath nohostauthenticationforproxycommand usekeychain
	protocolkeepalives setuptimeout useblacklistedkeys rsaminsize
	gssapiclientidentity gssapikexalgorithms gssapikeyexchange gssapirenewalforcesrekey gssapiserveridentity gssapitrustdns`

func isOneOf(value string, choices ...string) bool {
	return slices.Contains(choices, strings.ToLower(value))
}
