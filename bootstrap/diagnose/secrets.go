package diagnose

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gardenboot/gardenboot/internal/printable"
	"github.com/gardenboot/gardenboot/internal/redact"
)

const (
	// Hiding a shorter value, such as "true" or "local", would make logs unreadable.
	shortestValue = 6
	// The same goes for the short lines of a script or a configuration.
	shortestLine = 12
)

// secretShapes match what is a secret wherever it stands. It is the last group of each.
var secretShapes = []*regexp.Regexp{
	regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----((?:[\w+/=:,\s\\]|-\w)*)`),
	regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`), // a JSON web token
	regexp.MustCompile(`\b[a-z0-9]{6}\.([a-z0-9]{16})\b`), // a bootstrap token
	regexp.MustCompile(`://[^/\s:@]+:([^/\s@]+)@`),        // a password in a URL
	regexp.MustCompile(`\[(?:\d{1,3} ){32,}`),             // bytes, as Go prints them
	regexp.MustCompile(`(?:Bearer|Basic) ([\w.~+/=-]{16,})`),
	regexp.MustCompile(`certificate[ -]key[:=\s]+([0-9a-f]{64})`), // kubeadm's
}

var (
	namedValue = regexp.MustCompile(`(?i)(?:passw(?:or)?d|token|(?:client|credential)[_-]?secret|(?:access|api|client|private|secret)[_-]?key(?:-data)?)` +
		`\\?["']?(=|: *)(?:\\?["']([^\s"'\\,][^"'\\\n]*)|([^\s"'\\,]+))`)
	base64Word = regexp.MustCompile(`[A-Za-z0-9+/]{8,}={0,2}`)
	plainWord  = regexp.MustCompile(`^[A-Za-z][a-z]*[.:;)]?$`)
)

// secrets are the values to take out of text. There are thousands, and megabytes
// of text, so they are indexed by their first bytes.
type secrets struct {
	seen    map[string]bool
	byStart map[string][]string
}

// newSecrets never hides the namespace's name, which is a value in a service account's Secret.
func newSecrets(namespace string) *secrets {
	return &secrets{seen: map[string]bool{namespace: true}, byStart: map[string][]string{}}
}

// add hides a secret value, and also its parts, which a log may quote alone.
func (s *secrets) add(value string) {
	s.addExactly(value)
	for line := range strings.Lines(value) {
		if len(strings.TrimSpace(line)) >= shortestLine {
			s.addExactly(line)
		}
	}
	s.addWithin(value)
}

// addWithin hides the secrets in a document that also holds names, which must stay readable.
func (s *secrets) addWithin(document string) {
	s.recognise(document)
	for _, word := range base64Word.FindAllString(document, -1) {
		if len(word) >= 16 && !strings.Contains(word, "/") && strings.ContainsFunc(word, unicode.IsDigit) && strings.ContainsFunc(word, unicode.IsLetter) {
			s.addExactly(word) // more likely generated than written
		}
		decoded, err := base64.StdEncoding.DecodeString(word)
		if text := string(decoded); err == nil && utf8.Valid(decoded) && printable.Text(text) == text {
			s.add(text)
		}
	}
}

// recognise hides what looks like a secret in any text.
func (s *secrets) recognise(text string) {
	for _, shape := range secretShapes {
		for _, match := range shape.FindAllStringSubmatch(text, -1) {
			s.addExactly(match[len(match)-1])
		}
	}
	for _, match := range namedValue.FindAllStringSubmatch(text, -1) {
		separator, quoted, bare := match[1], match[2], match[3]
		s.addExactly(quoted)
		if end := strings.IndexAny(quoted, " ,"); end > 0 && !plainWord.MatchString(quoted[:end]) {
			s.addExactly(quoted[:end]) // the rest may be a remark
		}
		if separator == "=" || !plainWord.MatchString(bare) { // not "read the token: permission denied"
			s.addExactly(bare)
		}
	}
	// User data and keys travel in base64, also those of objects that are gone by now.
	for _, word := range base64Word.FindAllString(text, -1) {
		if len(word) >= 60 && strings.ContainsFunc(word, unicode.IsUpper) && strings.ContainsFunc(word, unicode.IsDigit) {
			s.addExactly(word)
		}
	}
}

func (s *secrets) addExactly(value string) {
	value = strings.TrimSpace(value)
	if len(value) < shortestValue || s.seen[value] {
		return
	}
	// A log quotes as Go or as JSON does, and the JSON of an object quotes such a line again.
	asJSON, _ := json.Marshal(value) // a string never fails
	goForm, jsonForm := escape(value), string(asJSON[1:len(asJSON)-1])
	forms := append(redact.Secrets{value}.Forms(), goForm, jsonForm, escape(goForm), escape(jsonForm), url.QueryEscape(value))
	for _, form := range append(forms, printable.Text(value)) { // logs are made printable before they are searched
		if len(form) >= shortestValue && !s.seen[form] {
			s.seen[form] = true
			s.byStart[form[:shortestValue]] = append(s.byStart[form[:shortestValue]], form)
		}
	}
}

func escape(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// hide returns text with "[hidden]" in place of each secret.
func (s *secrets) hide(text string) string {
	var found []string
	for i := range len(text) - shortestValue + 1 {
		for _, form := range s.byStart[text[i:i+shortestValue]] {
			if strings.HasPrefix(text[i:], form) {
				found = append(found, form)
			}
		}
	}
	slices.Sort(found)
	return redact.Replace(text, "[hidden]", slices.Compact(found)...)
}
