package extension

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// Diff lists the fields in which a stored object differs from the wanted one. It
// holds no secret.
type Diff []difference

type difference struct{ field, have, want string }

// Fields returns the path of each field, such as "spec.pools[cp].minimum".
func (d Diff) Fields() []string {
	fields := make([]string, len(d))
	for i := range d {
		fields[i] = d[i].field
	}
	return fields
}

// String gives each field a new, indented line with both of its values.
func (d Diff) String() string {
	var lines strings.Builder
	for _, one := range d {
		fmt.Fprintf(&lines, "\n  %s: %s in the cluster, %s wanted", one.field, one.have, one.want)
	}
	return lines.String()
}

// Gardener keeps credentials in Secrets, and a spec only refers to those. But a
// providerConfig can hold anything, so a value is hidden if it or its path looks
// confidential: it has one of these words, a password in a URL, or a long run of base64.
var (
	confidential = regexp.MustCompile(`(?i)pass|pwd|secret|token|credential|key|auth|user-?data|\.value$|://[^/]*@|[a-z0-9+/]{32}`)
	// reference matches the fields that have such a word and only name a Secret.
	reference = regexp.MustCompile(`(?i)(secretRef(\.name|\.namespace|\.key)?|secretName)$`)
)

// longestValue keeps a whole pool or providerConfig out of an error.
const longestValue = 80

// showValue returns a JSON value as an error may show it.
func showValue(path string, value any) string {
	encoded, err := json.Marshal(value)
	switch {
	case empty(value):
		return "nothing"
	case err != nil, len(encoded) > longestValue:
		return "a long value"
	case confidential.MatchString(reference.ReplaceAllString(path, "")), !reference.MatchString(path) && confidential.Match(encoded):
		return "[hidden]"
	}
	return string(encoded)
}
