// Package textfile reads text as editors and shells save it, so that every
// parser of users' files sees plain UTF-8 with LF line ends.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// MaxSize is the size of the largest file that [Read] accepts.
const MaxSize = 64 << 20

const byteOrderMark = "\uFEFF"

// A second conversion to Windows line ends leaves CR CR LF.
var lineEnd = regexp.MustCompile(`\r+\n|\r`)

// Read returns the file at path as [Decode] does. Its errors name the file,
// and one for a missing file matches [os.ErrNotExist].
func Read(path string) ([]byte, error) {
	data, err := ReadRaw(path)
	if err != nil {
		return nil, err
	}
	text, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return text, nil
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
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("read %s: larger than %d MiB (is it the right file?)", path, MaxSize>>20)
	}
	return data, nil
}

// Decode returns data as UTF-8 with LF line ends and no byte order mark, also
// none at the start of a later line, where joining files leaves one. UTF-16 is
// recognised with or without a mark, and UTF-32 with one. Other bytes that are
// not UTF-8 are kept: only the parser knows whether they matter. Lines keep
// their numbers, and no final newline is added. Errors never quote data.
func Decode(data []byte) ([]byte, error) {
	if enc, unit := detect(data); unit > 1 {
		if len(data)%unit != 0 {
			return nil, fmt.Errorf("it looks like UTF-%d but ends in the middle of a character; save it as UTF-8", unit*8)
		}
		var err error
		if data, err = enc.NewDecoder().Bytes(data); err != nil {
			return nil, fmt.Errorf("decode UTF-%d: %w", unit*8, err)
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it holds NUL bytes, so it is binary or mixes encodings; save it as UTF-8 text")
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = lineEnd.ReplaceAll(data, []byte("\n"))
	}
	text := make([]byte, 0, len(data))
	for line := range bytes.Lines(data) {
		for bytes.HasPrefix(line, []byte(byteOrderMark)) {
			line = line[len(byteOrderMark):]
		}
		text = append(text, line...)
	}
	return text, nil
}

// Continuation returns the bytes that add line to a file that holds existing:
// in the file's own encoding, on a line of its own, and with a line end.
func Continuation(existing []byte, line string) ([]byte, error) {
	text, err := Decode(existing)
	if err != nil {
		return nil, err
	}
	if len(text) > 0 && text[len(text)-1] != '\n' {
		line = "\n" + line
	}
	enc, _ := detect(existing)
	return enc.NewEncoder().Bytes([]byte(line + "\n"))
}

// detect returns the encoding of data and the size of its code unit.
func detect(data []byte) (enc encoding.Encoding, unit int) {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4
	case starts("\xff\xfe"), len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), 2
	case starts("\xfe\xff"), len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), 2
	}
	return encoding.Nop, 1
}
