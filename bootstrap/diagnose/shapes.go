package diagnose

import (
	"regexp"
	"strings"
)

// finding is a part of a text that looks like a secret.
type finding struct {
	start, end int
	// value is that part, without the escapes of any quoted string around it.
	value string
	// credential is set if the value is almost certainly a secret, as after "password".
	// What follows "key" or "secret" is often only the name of something.
	credential bool
	// assigned is set if the value cannot be the next word of a sentence.
	assigned bool
}

// findSecrets returns what looks like a secret, by its shape or by the name before it.
func findSecrets(text string) []finding { return append(findShaped(text), findNamed(text)...) }

// secretShapes match what is a secret wherever it stands. The secret is the last
// group of each. Most start with fixed text, which makes the search much faster.
var secretShapes = []*regexp.Regexp{
	// A private key, also with a log's prefix on each line, and one that was cut short.
	regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?:-{0,4}[^-"])+)-----END`),
	regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?:[\w+/=:,\s\\]|-\w)*)`),

	regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`),        // a JSON web token
	regexp.MustCompile(`\b[a-z0-9]{6}\.([a-z0-9]{16})\b`),        // a bootstrap token
	regexp.MustCompile(`\$(?:[156y]|2[aby])\$([\w./$=]{8,})`),    // a password's hash
	regexp.MustCompile(`\[(?:\d{1,3} ){32,}`),                    // bytes, as Go prints them
	regexp.MustCompile(`certificate key[:=\s]+([0-9a-f]{64})\b`), // kubeadm's

	regexp.MustCompile(`://[^/\s:@"]*:([^/\s@"]+)@`),                // a password in a URL
	regexp.MustCompile(`://[^/\s:@"]*:([^\s"]+)@`),                  // one with / or @ in it
	regexp.MustCompile(`(?:http|amqp|nat|redis)s?://([^/\s:@"]+)@`), // a token in place of the user
	regexp.MustCompile(`://([\w-]{20,}):[^/\s@"]*@`),                // the same beside a dummy password
	regexp.MustCompile(`:([^\s"]+)@(?:tcp|unix)\(`),                 // MySQL's form of a URL
	regexp.MustCompile(`=[\w.-]+:([^/\s"][^\s"]*)@`),                // a URL without a scheme, as in https_proxy

	// Addresses whose path is their password.
	regexp.MustCompile(`hooks\.slack\.com/([\w/]{8,})`),
	regexp.MustCompile(`/api/webhooks/([\w/-]{8,})`),
	regexp.MustCompile(`api\.telegram\.org/([\w:-]{8,})`),

	// cloud-init lists the passwords that it has generated, with one user on each line.
	regexp.MustCompile(`'random' passwords(?:\s|\\+n)+([\w.-]+:[^\s"\\]+(?:(?:\n|\\+n)[\w.-]+:[^\s"\\]+)*)`),
	regexp.MustCompile(`(?:-x|--proxy) +[\w.-]+:([^/\s"][^\s"]*)@`),
	regexp.MustCompile(`htpasswd -[a-zA-Z]*b[^\n"]*? ([^\s"\\]+)(?:[\n"\\]|$)`),
	regexp.MustCompile(`vault login +([^-\s"\\][^\s"\\]*)`),
	regexp.MustCompile(`IDENTIFIED BY '([^'\n]+)'`),
	regexp.MustCompile(`echo +(?:-n +)?([^|\n]+?) *\|[^|\n]*(?:passw|login|sudo -S)`),
	regexp.MustCompile(`printf +\S+ +([^|\n]+?) *\|[^|\n]*(?:passw|login|sudo -S)`),
	regexp.MustCompile(`<<< *\\*["']?([^\s"'\\<]+)`),
	// With "set -x", a shell prints each command of a pipe on a line of its own.
	regexp.MustCompile(`echo '?[\w.-]+:([^/\s"'\\][^\s"'\\]*)`), // for chpasswd
	regexp.MustCompile(`echo ([0-9a-f]{64})\b`),                 // the secret with which a machine proves its host key
	regexp.MustCompile(`"value":\s*"((?:[^"\\]|\\.)+)",\s*"name":\s*"[^"]*(?i:pass|pwd|secret|token|credential|key)`),
}

func findShaped(text string) (found []finding) {
	for _, shape := range secretShapes {
		for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
			start := match[len(match)-2]
			// A backslash at the end escapes the quote that follows, so it is not part of the
			// secret.
			value := strings.TrimRight(text[start:match[len(match)-1]], `\`)
			end := start + len(value)
			if !strings.HasPrefix(text[end:], "@sha256:") { // an image's digest, as in registry:5000/pause@sha256:
				found = append(found, finding{start: start, end: end, value: value, credential: true})
			}
		}
	}
	return found
}

var (
	// tokenPrefix starts the tokens of GitHub, GitLab, Slack, Vault, Google, AWS and others.
	tokenPrefix = regexp.MustCompile(`^(?:gh[opsur]_|github_pat_|glpat-|xox[a-z]-|hv[sb]\.|ya29\.|AIza|AGE-SECRET-KEY-|A[KS]IA|sk-|[sr]k_live_)`)
	plainWord   = regexp.MustCompile(`^[A-Za-z][a-z]*[.,:;)]?$`)
	longRun     = regexp.MustCompile(`[A-Za-z0-9]{8,}`)
)

// looksGenerated tells a random value from a word, and from the name of an
// object, which has no capitals and at most a short hash in it.
func looksGenerated(value string) bool {
	for _, run := range longRun.FindAllString(value, -1) {
		hasUpper, hasLower := run != strings.ToLower(run), run != strings.ToUpper(run)
		if strings.ContainsAny(run, "0123456789") && (hasUpper && hasLower || len(run) >= 16 && (hasUpper || hasLower)) {
			return true
		}
	}
	return false
}
