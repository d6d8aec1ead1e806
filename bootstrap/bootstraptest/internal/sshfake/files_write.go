package sshfake

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
)

func (sh *shell) directories(args []string) error {
	mode, err := parseMode(args[0])
	if err != nil {
		return err
	}
	return each(args[1:], func(dir string) error { return sh.mkdirAll(dir, mode) })
}

// sweep removes the abandoned stages. No other is ever left behind here.
func (sh *shell) sweep(dirs []string) error {
	for _, dir := range dirs {
		for _, stage := range sh.abandoned {
			_ = sh.removeAll(dir + "/" + stage)
		}
	}
	return nil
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

// payload reads the bytes that follow a call.
func (sh *shell) payload(length int) ([]byte, error) {
	data := make([]byte, length)
	_, err := io.ReadFull(sh.stdin, data)
	return data, err
}

func (sh *shell) put(args []string) error {
	n, err := numbers(args[2:]...)
	if err != nil {
		return err
	}
	data, err := sh.payload(n[1])
	if err != nil {
		return err
	}
	return sh.writeAt(args[0]+"/"+sh.stage+"/"+args[1], n[0]<<20, data)
}

func (sh *shell) unpack(args []string) error {
	n, err := numbers(args...)
	if err != nil {
		return err
	}
	data, err := sh.payload(n[0])
	for archive := tar.NewReader(bytes.NewReader(data)); err == nil; {
		var header *tar.Header
		if header, err = archive.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = sh.extract(header, archive)
		}
	}
	return err
}

func (sh *shell) extract(header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeSymlink:
		return sh.create(header.Name, fs.ModeSymlink|0o777, []byte(header.Linkname))
	case tar.TypeReg:
		data, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return sh.create(header.Name, header.FileInfo().Mode(), data)
	default:
		return fmt.Errorf("%w: an archive entry of type %q", errUnknown, header.Typeflag)
	}
}

func (sh *shell) staged(args []string) error {
	inStage := sh.view
	if err := inStage.chdir(args[0] + "/" + sh.stage); err != nil {
		return err
	}
	return inStage.apply(args[1:])
}

// apply plays the file utilities, in the forms in which sshtarget runs them.
func (v view) apply(argv []string) error {
	is := func(start ...string) bool { return len(argv) > len(start) && slices.Equal(argv[:len(start)], start) }
	switch {
	case is("chmod"):
		mode, err := parseMode(argv[1])
		if err != nil {
			return err
		}
		return each(argv[2:], func(name string) error { return v.chmod(name, mode) })
	case is("chown", "-h", "--"):
		owner, group, _ := strings.Cut(argv[3], ":")
		return each(argv[4:], func(name string) error { return v.chown(name, v.disk.nameOf(owner), v.disk.nameOf(group)) })
	case is("mv", "-f"):
		last := len(argv) - 1
		return each(argv[2:last], func(name string) error { return v.rename(name, argv[last]+"/"+path.Base(name)) })
	case is("rm", "-f"):
		return each(argv[2:], v.removeFile)
	case is("rmdir"):
		return each(argv[1:], v.removeDir)
	default:
		return fmt.Errorf("%w: the file utility %.200q", errUnknown, argv)
	}
}

// each goes on after a failure, as the utilities do.
func each(operands []string, do func(string) error) error {
	var errs []error
	for _, operand := range operands {
		if strings.HasPrefix(operand, "-") {
			return fmt.Errorf("%w: the option %q of a file utility", errUnknown, operand)
		}
		errs = append(errs, do(operand))
	}
	return errors.Join(errs...)
}

func parseMode(octal string) (fs.FileMode, error) {
	bits, err := strconv.ParseUint(octal, 8, 12)
	if err != nil {
		return 0, fmt.Errorf("%w: %q in the place of a mode", errUnknown, octal)
	}
	return remote.FileMode(uint32(bits)) &^ fs.ModeType, nil
}
