package diagnose

import (
	"regexp"
	"slices"
	"strings"
)

// This file finds the names that a secret usually follows, such as "password" or
// "--token". We say that such a name announces a secret. values.go finds where the
// secret starts and ends.

var (
	// A name announces a secret if it has one of these in it.
	secretStems = []string{"pass", "pwd", "secret", "token", "credential", "creds", "key", "cookie", "signature", "psk", "from-literal", "auth_"}
	// These count only at a name's end, since they also start harmless words.
	secretEndings = []string{"auth", "authorization", "sig", "pw", "bearer", "basic", "jwt", "regcode", "sessionid", "session_id", "session-id"}
	// harmlessWords contain one of secretStems by chance, or name something public.
	harmlessWords = regexp.MustCompile(`passed|passing|bypass|passthrough|auth_url|key(?:gen|ring|stone|board|pair|scan)|(?:pub|public|topology)[_-]?key`)
	// harmlessEnding ends a name that is about a secret, such as secretRef, or that of a source file in a log.
	harmlessEnding = regexp.MustCompile(`(?i)(?:names?|namespace|refs?|file|path|dir|type|size|seconds|stdin|controller|\.go|\.py|\.sh|\.service)$`)
	// credentialName matches a name that is almost always followed by the secret itself,
	// and not by the name of one.
	credentialName = regexp.MustCompile(`(?:passw(?:or)?d|pass|passphrase|pwd|token|bearer|basic|(?:client|credential)[_-]?secret|(?:access|account|api|client|private|secret)[_-]?key(?:-data)?)$`)

	flagP    = regexp.MustCompile(`^-p`)
	flagUser = regexp.MustCompile(`^(?:-[uU]|--user$)`) // takes the user and the password in one word
	// passwordFlags are the flags that take a password although their name does not show
	// it, by program or subcommand.
	passwordFlags = map[string]*regexp.Regexp{
		"curl":  regexp.MustCompile(`^(?:-[uUb]|-[a-zA-Z]+u$|--(?:proxy-)?user$)`),
		"mysql": flagP, "mysqladmin": flagP, "mysqldump": flagP, "mariadb": flagP,
		"login": flagP, "sshpass": flagP, "useradd": flagP, "usermod": flagP,
		"ctr": flagUser, "etcdctl": flagUser, "smbclient": flagUser,
		"pro":         regexp.MustCompile(`^attach$`), // Ubuntu's subscription
		"SUSEConnect": regexp.MustCompile(`^-r$`),
		"redis-cli":   regexp.MustCompile(`^-a`),
		"ldapsearch":  regexp.MustCompile(`^-w`),
		"openssl":     regexp.MustCompile(`^-[kK]$`),
		"ssh-keygen":  regexp.MustCompile(`^-[NP]`),
		"ipmitool":    regexp.MustCompile(`^-P`),
	}
)

func announcesSecret(name string) bool {
	name = strings.ToLower(name)
	hasStem := func(name string) bool {
		return slices.ContainsFunc(secretStems, func(stem string) bool { return strings.Contains(name, stem) })
	}
	if hasStem(name) {
		return hasStem(harmlessWords.ReplaceAllString(name, "-")) && !harmlessEnding.MatchString(name)
	}
	return slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// nameSearch goes through a text word by word.
type nameSearch struct {
	text      string
	lineStart int
	flags     *regexp.Regexp // from passwordFlags, for the command that is being read
	found     []finding
	covered   int // where the furthest finding ends
}

// findNamed returns the values of the names, flags and headers that announce a secret.
func findNamed(text string) []finding {
	s := nameSearch{text: text}
	for i := 0; i < len(text); i++ {
		if end := wordEnd(text, i); end > i {
			s.word(i, end)
			i = end - 1
		} else if end := stringEnd(text, i); end > wordEnd(text, i+1) { // more than one word
			s.quoted(i+1, end)
			i = end
		} else if text[i] == '\n' {
			s.lineStart = i + 1
			if i == 0 || strings.IndexByte(`\,[`, text[i-1]) < 0 { // else the command goes on
				s.flags = nil
			}
		}
	}
	return s.found
}

func (s *nameSearch) word(start, end int) {
	word := s.text[start:end]
	if flags, known := passwordFlags[word]; known {
		s.flags = flags
	}
	switch place := s.place(start, end); {
	case s.flags != nil && s.flags.MatchString(word):
		place = s.place(start, start+len(s.flags.FindString(word))) // the value may follow without a space
		place.credential = true
		s.add(place.afterFlag())
	case announcesSecret(word), word == "code" && place.inQuery(): // OAuth's
		place.credential = credentialName.MatchString(strings.ToLower(word))
		s.add(place.value())
	}
	if len(word) >= 20 && tokenPrefix.MatchString(word) {
		s.add([]finding{{start: start, end: end, value: word, credential: true}})
	}
}

// quoted takes the content of a double-quoted string.
func (s *nameSearch) quoted(start, end int) {
	content := s.text[start:end]
	for _, f := range findInString(content) {
		f.start, f.end = start+f.start, start+f.end
		s.found = append(s.found, f)
	}
	// The string may itself be a name, as in {"db password": "..."}. Go's errors put a URL there.
	if strings.HasPrefix(s.text[end:], `":`) && !strings.Contains(content, "://") && announcesSecret(content) {
		s.add(s.place(start, end).value())
	}
}

func (s *nameSearch) place(start, end int) namePlace {
	// We also look at names inside a value that was already found, because their values
	// may be repeated elsewhere. For these we read only a little ahead, or a long line
	// would take too long.
	const enough = 1024
	text := s.text
	if s.covered > end+enough {
		text = text[:end+enough]
	}
	return namePlace{text: text, before: text[s.lineStart:start], name: text[start:end], end: end}
}

func (s *nameSearch) add(found []finding) {
	for _, f := range found {
		s.found, s.covered = append(s.found, f), max(s.covered, f.end)
	}
}
