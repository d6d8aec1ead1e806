package remote

import (
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// Root starts each path in a listing. No name holds two slashes in a row, so it
// sets records apart even where names hold line breaks.
const Root = ".//"

// StagePrefix starts the name of a stage; the writer's process ID and start
// time follow.
const StagePrefix = ".gardenboot-"

// HashedByScan is the size up to which "scan" hashes a file unasked.
const HashedByScan = 1 << 20

// IsStage tells whether a name is that of a directory of unfinished files.
func IsStage(name string) bool {
	rest, hasPrefix := strings.CutPrefix(name, StagePrefix)
	pid, start, _ := strings.Cut(rest, "-")
	return hasPrefix && isNumber(pid) && isNumber(start)
}

func isNumber(s string) bool {
	return s != "" && strings.Trim(s, "0123456789") == ""
}

// Entry is what a machine reports about a file.
type Entry struct {
	Mode fs.FileMode
	Size int64
	// Owner and Group hold the number and the name, if they were asked for.
	Owner, Group [2]string
}

// ParseListing reads a reply of "scan" or "list". The keys are slash-separated
// paths below the directory, and "." for itself.
func ParseListing(reply string) (map[string]Entry, error) {
	entries := map[string]Entry{}
	err := eachRecord(reply, func(head, name string) bool {
		fields := strings.Split(strings.TrimSuffix(head, " "), "/")
		if len(fields) != 2 && len(fields) != 6 {
			return false
		}
		mode, modeErr := strconv.ParseUint(fields[0], 16, 32)
		size, sizeErr := strconv.ParseInt(fields[1], 10, 64)
		entry := Entry{Mode: FileMode(uint32(mode)), Size: size}
		if len(fields) == 6 {
			entry.Owner, entry.Group = [2]string(fields[2:4]), [2]string(fields[4:6])
		}
		entries[path.Clean(name)] = entry
		return modeErr == nil && sizeErr == nil
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// ParseHashes reads the output of sha256sum into hexadecimal sums by path.
func ParseHashes(reply string) (map[string]string, error) {
	hashes := map[string]string{}
	unescaper := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
	err := eachRecord(reply, func(head, name string) bool {
		sum, escaped := strings.CutPrefix(strings.TrimRight(head, " *"), `\`)
		if escaped { // GNU's way with odd names; BusyBox prints them as they are
			name = unescaper.Replace(name)
		}
		hashes[name] = sum
		return len(sum) == 64
	})
	if err != nil {
		return nil, err
	}
	return hashes, nil
}

// eachRecord visits the records, each a head, [Root], a name and a line break.
func eachRecord(reply string, visit func(head, name string) bool) error {
	head, rest, more := strings.Cut(reply, Root)
	for more {
		var piece string
		piece, rest, more = strings.Cut(rest, Root)
		end := strings.LastIndexByte(piece, '\n')
		if end < 0 || !isBelowRoot(piece[:end]) || !visit(head, piece[:end]) {
			return fmt.Errorf("the machine's listing has the unexpected record %.200q", head+Root+piece)
		}
		head = piece[end+1:]
	}
	if head != "" {
		return fmt.Errorf("the machine's listing ends with the unexpected text %.200q", head)
	}
	return nil
}

func isBelowRoot(name string) bool {
	// fs.ValidPath also demands UTF-8, which a name on a machine need not be.
	return name == "" || fs.ValidPath(strings.ToValidUTF8(name, "?"))
}

const (
	unixType    = 0o170000
	unixDir     = 0o040000
	unixRegular = 0o100000
	unixSymlink = 0o120000
)

func specialBits() map[uint32]fs.FileMode {
	return map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}
}

// FileMode converts the st_mode of a Linux file.
func FileMode(unix uint32) fs.FileMode {
	mode := fs.FileMode(unix) & fs.ModePerm
	for bit, flag := range specialBits() {
		if unix&bit != 0 {
			mode |= flag
		}
	}
	switch unix & unixType {
	case unixRegular:
		return mode
	case unixDir:
		return mode | fs.ModeDir
	case unixSymlink:
		return mode | fs.ModeSymlink
	default:
		return mode | fs.ModeIrregular
	}
}

// Permissions returns the bits of mode that chmod sets.
func Permissions(mode fs.FileMode) uint32 {
	unix := uint32(mode.Perm())
	for bit, flag := range specialBits() {
		if mode&flag != 0 {
			unix |= bit
		}
	}
	return unix
}
