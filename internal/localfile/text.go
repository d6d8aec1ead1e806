package localfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// This file reads text as editors and shells save it, so that every
// parser of users' files sees plain UTF-8 with LF line ends.

// MaxSize is the size of the largest file that [ReadText] accepts.
const MaxSize = 64 << 20

// lineEnd matches the line ends that we turn into LF: CRLF, CR, and the CR CR
// LF of a file that was converted twice. It includes a byte order mark at the
// start of the next line, which is left when two files are joined.
var lineEnd = regexp.MustCompile(`(?:\r*\n|\r)\x{FEFF}*`)

// ReadText returns the file at path as [DecodeText] does. Its errors name the file,
// and one for a missing file matches [os.ErrNotExist].
func ReadText(path string) ([]byte, error) {
	data, err := ReadRaw(path)
	if err != nil {
		return nil, err
	}
	return DecodeText(data), nil
}

// ReadRaw returns the bytes of the file at path, or an error if there are
// more than [MaxSize].
func ReadRaw(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("read %s: larger than %d MiB (is it the right file?)", path, MaxSize>>20)
	}
	return data, err
}

// DecodeText returns data as UTF-8 with LF line ends and no byte order mark. UTF-16
// needs its mark. Bytes that are not UTF-8 are kept, since only the parser knows
// whether they matter. Lines keep their numbers.
func DecodeText(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // broken UTF-16 becomes U+FFFD
	return lineEnd.ReplaceAll(bytes.TrimLeft(text, "\uFEFF"), []byte("\n"))
}
