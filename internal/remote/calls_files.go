package remote

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// batches splits a long list of operands over several calls, as xargs does, to stay
// far below the system's limit on arguments. Each call has the arguments of first,
// and then its share of the operands.
func batches(first Call, operands []string) []Call {
	const maxArgs = 16 << 10
	var calls []Call
	for len(operands) > 0 {
		n := 0
		for size := 0; n < len(operands) && size < maxArgs; n++ {
			size += len(operands[n]) + 1
		}
		calls = append(calls, call(first.Name, slices.Concat(first.Args, operands[:n])...))
		operands = operands[n:]
	}
	return calls
}

// Below returns the path for a slash-separated name in the directory of [Enter].
func Below(name string) string {
	if name == "." {
		return Root
	}
	return Root + name
}

func octal(mode fs.FileMode) string { return fmt.Sprintf("%04o", Permissions(mode)) }

// The calls of Files that read. [Tree.Read] takes the replies of the last four.

// Need fails, naming the program, if the machine lacks one.
func Need(programs ...string) Call { return call("need", programs...) }

// Enter makes dir the base of later paths. If it is missing, listings are empty.
// With willDelete, it refuses the login's home and every directory above that.
func Enter(dir string, willDelete bool) Call {
	return call("enter", Path(dir), strconv.FormatBool(willDelete))
}

// Lock keeps other scripts out of the directory of [Enter], if it exists, until this
// one ends. With mustBeEmpty it fails if there is anything in it.
func Lock(mustBeEmpty bool) Call { return call("lock", strconv.FormatBool(mustBeEmpty)) }

// ExitLocked is the exit code of a script whose [Lock] found another one in the directory.
const ExitLocked = 75

// AwaitLock tries for half a second to get the lock, and replies [LockFree] if it
// has. The client repeats the call. If the script that holds the lock has read and
// written nothing for about 30 s, as after a lost connection, AwaitLock kills it.
func AwaitLock() Call { return call("await_lock") }

// LockFree is the reply to an [AwaitLock] that need not be repeated.
const LockFree = "free"

// Format says whether listings include owners, which is slower.
func Format(withOwners bool) Call { return call("format", strconv.FormatBool(withOwners)) }

// Scan lists paths, and hashes the files among them of up to [HashedByScan] bytes.
func Scan(paths []string) []Call { return batches(call("scan"), paths) }

// List lists the whole directory.
func List() Call { return call("list") }

// Hashes hashes files of any size.
func Hashes(paths []string) []Call { return batches(call("hashes"), paths) }

// Targets reads symbolic links.
func Targets(paths []string) []Call { return batches(call("targets"), paths) }

// The calls of Files that write. A new file is first written to a "stage": a private
// temporary directory inside the file's target directory. It is renamed into place
// when it is complete.

// Ready has an empty reply, which tells that all calls before it are done.
func Ready() Call { return call("ready") }

// Replaceable fails if path is a directory or a special file.
func Replaceable(path string) Call { return call("replaceable", path) }

// Parents makes dir and its parents, with mode 0755.
func Parents(dir string) Call { return call("parents", dir) }

// Mkdir makes directories, which must be given parents first.
func Mkdir(mode fs.FileMode, dirs []string) []Call {
	return batches(call("directories", octal(mode)), dirs)
}

// Chmod sets the mode of paths.
func Chmod(mode fs.FileMode, paths []string) []Call {
	return batches(call("apply", "chmod", octal(mode)), paths)
}

// Chown sets the owner of paths: "user", "user:group" or ":group".
func Chown(owner string, paths []string) []Call {
	return batches(call("apply", "chown", "-h", "--", owner), paths)
}

// Remove deletes files, and then directories that are empty by then.
func Remove(files, dirs []string) []Call {
	return append(batches(call("apply", "rm", "-f"), files), batches(call("remove_directories"), dirs)...)
}

// Abandoned kills the scripts of uploads that the client has given up, named by
// their stages. Their data could still arrive over a stalled connection, and
// overwrite newer files.
func Abandoned(stages []string) Call { return call("abandoned", slices.Clone(stages)...) }

// Sweep removes from dirs the stages that killed uploads have left, and those named
// in [Abandoned].
func Sweep(dirs ...string) []Call { return batches(call("sweep"), dirs) }

// Stage makes this script's temporary directory in each of dirs. They are removed
// when the script ends.
func Stage(dirs ...string) []Call { return batches(call("stage"), dirs) }

// Unstage removes this script's stages before it ends.
func Unstage() Call { return call("unstage") }

// Flush returns when paths, and what [Parents] has made, are on the disk.
func Flush(paths ...string) Call { return call("flush", paths...) }

// FlushFileSystems flushes the file systems that hold dirs, which for many files
// is far quicker than [Flush].
func FlushFileSystems(dirs []string) []Call { return batches(call("flushfs"), dirs) }

// Join makes [Put] write to the stages of another script.
func Join(stage string) Call { return call("join", stage) }

// Put writes the length bytes that follow it to a file in the stage of dir.
func Put(dir, name string, offset int64, length int) Call {
	return call("put", dir, name, fmt.Sprint(offset), strconv.Itoa(length))
}

// Unpack extracts the tar archive of that length that follows it. The machine keeps
// the archive in the stage of dir meanwhile.
func Unpack(dir string, length int) Call { return call("unpack", dir, strconv.Itoa(length)) }

// Confirm fails unless the files in the stage of dir, each named "./PATH", have these sizes.
func Confirm(dir string, sizes map[string]int64) []Call {
	calls := batches(call("confirm", dir, ""), slices.Sorted(maps.Keys(sizes)))
	for _, c := range calls {
		var numbers []string
		for _, name := range c.Args[2:] {
			numbers = append(numbers, fmt.Sprint(sizes[name]))
		}
		c.Args[1] = strings.Join(numbers, " ")
	}
	return calls
}

// Publish moves files and new directories, each named "./PATH", from the stage of dir
// into dir. First they get their owner, if there is one, and then their modes, since
// chown clears the setuid bit.
func Publish(dir string, names []string, owner string, modes map[fs.FileMode][]string) []Call {
	var calls []Call
	if owner != "" {
		calls = batches(call("staged", dir, "chown", "-h", "--", owner), names)
	}
	for mode, names := range modes {
		calls = append(calls, batches(call("staged", dir, "chmod", octal(mode)), names)...)
	}
	outermost := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.Count(name, "/") > 1 })
	return append(calls, batches(call("publish", dir), outermost)...)
}
