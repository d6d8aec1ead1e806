package remote

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Root starts each path in a listing. No file name contains two slashes in a row, so
// Root shows where a record's path starts even if names contain line breaks.
const Root = ".//"

// StagePrefix starts the name of a stage, which is the temporary directory of an
// upload. The writer's process ID, start time and boot ID follow. Earlier releases
// left out the boot ID.
const StagePrefix = ".gardenboot-"

// HashedByScan is the size up to which [Scan] hashes a file.
const HashedByScan = 1 << 20

var stageName = regexp.MustCompile(`(^|/)\.gardenboot-[0-9]+-[0-9]+(-b[0-9a-f]+)?(/|$)`)

// InStage tells whether a path is, or is inside, a directory of unfinished files.
func InStage(path string) bool {
	return strings.Contains(path, StagePrefix) && stageName.MatchString(path)
}

// Entry is what a machine reports about a file.
type Entry struct {
	Mode fs.FileMode
	Size int64
	// Owner and Group hold the number and the name, if they were asked for.
	Owner, Group [2]string
}

// Info returns the entry as the file of that name and modification time.
func (e Entry) Info(name string, modified time.Time) fs.FileInfo { return fileInfo{e, name, modified} }

type fileInfo struct {
	entry    Entry
	name     string
	modified time.Time
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.entry.Size }
func (i fileInfo) Mode() fs.FileMode  { return i.entry.Mode }
func (i fileInfo) ModTime() time.Time { return i.modified }
func (i fileInfo) IsDir() bool        { return i.entry.Mode.IsDir() }
func (i fileInfo) Sys() any           { return nil }

// Tree is what a machine has said about the directory of [Enter]. The keys are
// slash-separated paths below it, and "." for itself.
type Tree struct {
	Entries map[string]Entry
	// Hashes are SHA-256 sums in hexadecimal, and Targets those of symbolic links.
	Hashes, Targets map[string]string
}

// NewTree returns an empty Tree.
func NewTree() Tree { return Tree{map[string]Entry{}, map[string]string{}, map[string]string{}} }

// Read adds the replies to a call, if it has any. next returns one reply.
func (t Tree) Read(call Call, next func() (string, error)) (err error) {
	read := func(add func(reply string) error) {
		if err != nil {
			return
		}
		var reply string
		reply, err = next()
		if err == nil {
			err = add(reply)
		}
	}
	switch call.Name {
	case "scan":
		read(t.AddListing)
		read(t.AddHashes)
	case "list":
		read(t.AddListing)
	case "hashes":
		read(t.AddHashes)
	case "targets":
		for _, name := range call.Args {
			read(func(reply string) error {
				t.Targets[strings.TrimPrefix(name, Root)] = strings.TrimSuffix(reply, "\n")
				return nil
			})
		}
	}
	return err
}

// AddListing reads the output of stat.
func (t Tree) AddListing(reply string) error {
	return eachRecord(reply, func(head, name string) bool {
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
		t.Entries[path.Clean(name)] = entry
		return modeErr == nil && sizeErr == nil
	})
}

// AddHashes reads the output of sha256sum.
func (t Tree) AddHashes(reply string) error {
	unescaper := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
	return eachRecord(reply, func(head, name string) bool {
		sum, escaped := strings.CutPrefix(strings.TrimRight(head, " *"), `\`)
		if escaped { // GNU's way with odd names; BusyBox prints them as they are
			name = unescaper.Replace(name)
		}
		t.Hashes[name] = sum
		return len(sum) == 64
	})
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

// FileMode converts the st_mode of a Linux file. Devices, pipes and sockets are all irregular.
func FileMode(stMode uint32) fs.FileMode {
	mode := (&tar.Header{Mode: int64(stMode)}).FileInfo().Mode() // tar has the same bits
	if mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return mode&^fs.ModeType | fs.ModeIrregular
	}
	return mode
}

// Permissions returns the bits of mode that chmod sets.
func Permissions(mode fs.FileMode) uint32 {
	unix := uint32(mode.Perm())
	for bit, flag := range map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky} {
		if mode&flag != 0 {
			unix |= bit
		}
	}
	return unix
}
