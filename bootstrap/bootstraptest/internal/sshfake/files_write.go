package sshfake

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// directoryLock returns a channel that is full while a script has the directory.
func (sh *shell) directoryLock() chan struct{} {
	stored, _ := sh.machine.locks.LoadOrStore(sh.dir, make(chan struct{}, 1))
	lock, _ := stored.(chan struct{})
	return lock
}

// awaitLock waits for the directory's lock. It never takes the lock from its
// holder, since a fake machine always notices at once that a client is gone.
func (sh *shell) awaitLock([]string) error {
	if !sh.missing {
		lock := sh.directoryLock()
		select {
		case lock <- struct{}{}:
			sh.locked = lock
		case <-sh.hungUp:
			return exit(1)
		}
	}
	return sh.print(remote.LockFree + endOfReply)
}

func (sh *shell) lock(args []string) error {
	if sh.missing {
		return nil
	}
	lock := sh.directoryLock()
	select {
	case lock <- struct{}{}:
		sh.locked = lock
	default:
		return exit(remote.ExitLocked)
	}
	if entries, _ := sh.readDir("."); args[0] == "true" && len(entries) > 0 {
		return errors.New("another writer has made it meanwhile: try again")
	}
	return nil
}

func (sh *shell) unlock() {
	if sh.locked != nil {
		<-sh.locked
	}
}

func (sh *shell) directories(args []string) error {
	return each(args[1:], func(dir string) error { return sh.mkdirAll(dir, sh.mode(args[0])) })
}

// sweep removes the temporary directories of uploads that the client has given
// up. A fake machine never leaves any others behind.
func (sh *shell) sweep(dirs []string) {
	for _, dir := range dirs {
		for _, stage := range sh.abandoned {
			_ = sh.removeAll(dir + "/" + stage)
		}
	}
}

func (sh *shell) makeStages(dirs []string) error {
	return each(dirs, func(dir string) error {
		stage := strings.TrimRight(dir, "/") + "/" + sh.stage
		sh.stages = append(sh.stages, stage)
		return sh.create(stage, fs.ModeDir|0o700, nil)
	})
}

func (sh *shell) removeStages() {
	for _, stage := range sh.stages {
		_ = sh.removeAll(stage)
	}
}

func (sh *shell) staged(args []string) error {
	inStage := *sh
	if err := inStage.chdir(args[0] + "/" + sh.stage); err != nil {
		return err
	}
	return inStage.apply(args[1:])
}

func (sh *shell) confirm(args []string) error {
	var sizes []string
	for _, name := range args[2:] {
		if e, err := sh.stat(args[0]+"/"+sh.stage+"/"+name, false); err == nil {
			sizes = append(sizes, fmt.Sprint(len(e.Data)))
		}
	}
	if strings.Join(sizes, " ") != args[1] {
		return errors.New("the upload is incomplete: a file on the machine differs in size from what was sent")
	}
	return nil
}

func (sh *shell) publish(args []string) error {
	dir := args[0]
	return each(args[1:], func(name string) error { return sh.merge(dir+"/"+sh.stage+"/"+name, dir+"/"+name) })
}

// merge renames from to to. If both are directories, it moves the contents
// instead.
func (sh *shell) merge(from, to string) error {
	err := sh.rename(from, to)
	if source, _ := sh.stat(from, false); !errors.Is(err, errIsDir) || !source.Mode.IsDir() {
		return err
	}
	children, err := sh.readDir(from)
	for _, child := range children {
		err = errors.Join(err, sh.merge(from+"/"+child.Name(), to+"/"+child.Name()))
	}
	return err
}

func (sh *shell) removeDirectories(dirs []string) error {
	return each(dirs, func(dir string) error {
		if err := sh.removeDir(dir); !errors.Is(err, errNoEntry) {
			return err
		}
		return nil
	})
}

// apply plays the file utilities, in the forms in which sshtarget runs them.
func (sh *shell) apply(argv []string) error {
	is := func(start ...string) bool { return len(argv) > len(start) && slices.Equal(argv[:len(start)], start) }
	switch {
	case is("chmod"):
		return each(argv[2:], func(name string) error { return sh.chmod(name, sh.mode(argv[1])) })
	case is("chown", "-h", "--"):
		owner, group, _ := strings.Cut(argv[3], ":")
		return each(argv[4:], func(name string) error { return sh.chown(name, sh.disk.nameOf(owner), sh.disk.nameOf(group)) })
	case is("rm", "-f"):
		return each(argv[2:], sh.removeFile)
	default:
		return fmt.Errorf("%w: the file utility %.200q", errUnsupported, argv)
	}
}

// each calls do for every operand. Like chmod and rm, it goes on after a
// failure.
func each(operands []string, do func(string) error) error {
	var errs []error
	for _, operand := range operands {
		if strings.HasPrefix(operand, "-") {
			return fmt.Errorf("%w: the option %q of a file utility", errUnsupported, operand)
		}
		errs = append(errs, do(operand))
	}
	return errors.Join(errs...)
}

func (sh *shell) put(args []string) error {
	data := make([]byte, sh.number(args[3]))
	if _, err := io.ReadFull(sh.stdin, data); err != nil {
		return err
	}
	return sh.writeAt(args[0]+"/"+sh.stage+"/"+args[1], sh.number(args[2]), data)
}

func (sh *shell) unpack(args []string) error {
	archive := tar.NewReader(io.LimitReader(sh.stdin, int64(sh.number(args[1]))))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		data, err := io.ReadAll(archive)
		switch {
		case err != nil:
		case header.Typeflag == tar.TypeSymlink:
			err = sh.create(header.Name, fs.ModeSymlink|0o777, []byte(header.Linkname))
		case header.Typeflag == tar.TypeReg:
			err = sh.create(header.Name, header.FileInfo().Mode(), data)
		default:
			err = fmt.Errorf("%w: an archive entry of type %q", errUnsupported, header.Typeflag)
		}
		if err != nil {
			return err
		}
	}
}
