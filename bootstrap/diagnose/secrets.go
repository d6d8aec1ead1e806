package diagnose

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

const (
	// Hiding a shorter value, such as "true" or "local", would make logs unreadable.
	shortestValue = 6
	// The same goes for the short lines of a script or a configuration.
	shortestLine = 12
)

var base64Word = regexp.MustCompile(`[A-Za-z0-9+/]{8,}={0,2}`)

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
	s.learn(document, true)
	for _, word := range base64Word.FindAllString(document, -1) {
		if len(word) >= 16 && !strings.Contains(word, "/") && strings.ContainsFunc(word, unicode.IsDigit) && strings.ContainsFunc(word, unicode.IsLetter) {
			s.addExactly(word) // more likely generated than written
		}
		decoded, err := base64.StdEncoding.DecodeString(word)
		if text := string(decoded); err == nil && utf8.Valid(decoded) && safetext.Text(text) == text {
			s.add(text)
		}
	}
}

// recognise remembers what looks like a secret in a log or a message, so that it
// is also hidden where it stands alone.
func (s *secrets) recognise(text string) { s.learn(text, false) }

// learn remembers the secrets in text, so that they are hidden everywhere. It skips
// a value that may be an ordinary word or the name of an object: hiding that
// everywhere would spoil the logs, so it is hidden only where it was found. isSecret
// says that text is itself confidential, so fewer values are skipped.
func (s *secrets) learn(text string, isSecret bool) {
	for _, f := range findSecrets(text) {
		value := strings.TrimSpace(f.value)
		first := value // what follows a space or a comma may be a remark
		if end := strings.IndexAny(value, " \t\n,;\"'"); end >= 0 {
			first = value[:end]
		}
		if f.credential && !plainWord.MatchString(first) || looksGenerated(first) {
			s.addExactly(first)
			s.addExactly(value)
		} else if f.credential && f.assigned || isSecret && (f.credential || f.assigned) {
			s.addExactly(value)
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
	// A log may have the value escaped as a Go or a JSON string. If that line is in an
	// object, the object's JSON escapes it a second time.
	asJSON, _ := json.Marshal(value) // a string never fails
	goForm, jsonForm := escape(value), string(asJSON[1:len(asJSON)-1])
	forms := append(safetext.Secrets{value}.Forms(), goForm, jsonForm, escape(goForm), escape(jsonForm), url.QueryEscape(value))
	for _, form := range append(forms, safetext.Text(value)) { // logs are made printable before they are searched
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

// hide returns text with "[hidden]" in place of each known secret, and of all that looks like one.
func (s *secrets) hide(text string) string {
	hidden := make([]bool, len(text))
	mark := func(start, end int) {
		for i := start; i < end; i++ {
			hidden[i] = true
		}
	}
	for _, f := range findSecrets(text) {
		mark(f.start, f.end)
	}
	for i := range len(text) - shortestValue + 1 {
		for _, form := range s.byStart[text[i:i+shortestValue]] {
			if strings.HasPrefix(text[i:], form) {
				mark(i, i+len(form))
			}
		}
	}
	return safetext.Mask(text, "[hidden]", hidden)
}
