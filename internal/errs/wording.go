package errs

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// This file lets one error advise two kinds of reader. A Go caller has to set a
// field, where a user of the tool has to give a flag or edit a file.

// GoOrTool returns a part of a message that has two wordings. Put it into an error
// with %w, and wrap that error only with %w:
//
//	fmt.Errorf("%w\nTo change it, %w", ErrDiffers, errs.GoOrTool("set Config.Update", "add --update"))
//
// The error's message has the wording forGo, and [ForTool] gives the other. forGo
// should be a phrase or a dotted name, which the message has nowhere else.
func GoOrTool(forGo, forTool string) error { return wordingError{forGo, forTool} }

type wordingError struct{ forGo, forTool string }

func (e wordingError) Error() string { return e.forGo }

// ForTool returns the message of err as the tool prints it. Besides choosing the
// wordings of [GoOrTool], it names an object's field as a manifest does, and says in
// plain words why a context has ended.
func ForTool(err error) string {
	// If one wording is the start of another, the longer one has to be tried first.
	found := All[wordingError](err)
	slices.SortFunc(found, func(a, b wordingError) int { return cmp.Compare(len(b.forGo), len(a.forGo)) })
	pairs := []string{"context deadline exceeded", "timed out", "context canceled", "interrupted"}
	for _, w := range found {
		pairs = append(pairs, w.forGo, w.forTool)
	}
	return objectField.ReplaceAllStringFunc(strings.NewReplacer(pairs...).Replace(err.Error()), asInManifest)
}

// objectField matches a Go path into one of the objects that the tool reads from a manifest.
var objectField = regexp.MustCompile(`\b(Worker|Infrastructure|DNSRecord)\.(Name|Namespace|Spec)\b(\.[A-Z]\w*(\[\d+\])?)*`)

// asInManifest turns "Worker.Spec.Pools[0].Name" into "the Worker's spec.pools[0].name".
func asInManifest(goPath string) string {
	kind, rest, _ := strings.Cut(goPath, ".")
	if !strings.HasPrefix(rest, "Spec") {
		rest = "metadata." + rest
	}
	fields := strings.Split(rest, ".")
	for i, field := range fields {
		fields[i] = strings.ToLower(field[:1]) + field[1:]
	}
	return "the " + kind + "'s " + strings.Join(fields, ".")
}
