package remote

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Download is the library of the calls in this file.
const Download Library = "download"

// Fetch prints a regular file, and on standard error a line for [ParseFetched].
func Fetch(path string) Call { return call("fetch", Path(path)) }

// ParseFetched returns how many bytes [Fetch] has printed. If the file changed while
// it was read, sum is the SHA-256 that its first length bytes had afterwards.
func ParseFetched(stderr string) (length int64, sum string, ok bool) {
	_, line, _ := strings.Cut(stderr, "fetched ")
	n, _ := fmt.Sscan(line, &length, &sum)
	return length, sum, n > 0 && strings.HasSuffix(line, "\n")
}

// HashStart prints what sha256sum says of the first length bytes of a file.
func HashStart(path string, length int64) Call {
	return call("hash_start", Path(path), fmt.Sprint(length))
}

// Archive prints a directory as a tar archive.
func Archive(dir string) Call { return call("archive", Path(dir)) }

var (
	changedWarning = regexp.MustCompile(`^tar: (\..*): file changed as we read it\n$`)
	tarEscape      = regexp.MustCompile(`\\([0-7]{3}|.)`)
)

// ParseChanged reads the standard error of an [Archive] that has failed. If GNU tar
// complains of nothing but files that changed while it read them, it returns their
// names. The archive then holds as much of each as it had when tar came to it.
func ParseChanged(stderr string) (names []string) {
	for line := range strings.Lines(stderr) {
		match := changedWarning.FindStringSubmatch(line)
		if match == nil {
			return nil
		}
		names = append(names, tarEscape.ReplaceAllStringFunc(match[1], func(escape string) string {
			if text, err := strconv.Unquote(`"` + escape + `"`); err == nil {
				return text
			}
			return escape[1:] // a colon, which C does not escape
		}))
	}
	return names
}
