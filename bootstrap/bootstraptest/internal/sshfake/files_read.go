package sshfake

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
)

const (
	endOfReply = "\x00"
	loginID    = "1000"
	strangerID = "999"
)

func (sh *shell) fetch(args []string) error {
	data, err := sh.readFile(args[0])
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(sh.stderr, "fetched %d\n", len(data))
	return sh.printAndExit(string(data))
}

func (sh *shell) hashStart(args []string) error {
	data, err := sh.readFile(args[0])
	if err != nil {
		return err
	}
	return sh.print(fmt.Sprintf("%x  -\n", sha256.Sum256(data[:min(len(data), sh.number(args[1]))])))
}

func (sh *shell) archive(args []string) error {
	entries, err := sh.tree(args[0])
	if err != nil {
		return err
	}
	var denied error
	archive := tar.NewWriter(sh.stdout)
	for _, e := range entries {
		if !e.readable {
			denied = fmt.Errorf("./%s: %w", e.name, errDenied)
			continue
		}
		header, err := tar.FileInfoHeader(e.info(), string(e.Data))
		if err != nil {
			return err
		}
		header.Format, header.Name = tar.FormatGNU, "./"+e.name
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.Data[:header.Size]); err != nil {
			return err
		}
	}
	return cmp.Or[error](archive.Close(), denied, exit(0))
}

func (sh *shell) replaceable(args []string) error {
	if e, err := sh.stat(args[0], false); err == nil && e.Mode.IsDir() {
		return errors.New("it exists and is not a regular file")
	}
	return nil
}

func (sh *shell) enter(args []string) error {
	_, err := sh.stat(args[0], false)
	sh.missing = err != nil
	if sh.missing {
		return nil //nolint:nilerr // scans are empty then
	}
	if err := sh.chdir(args[0]); err != nil {
		return err
	}
	if args[1] == "true" && sh.dir == "/" {
		return errors.New("it is the root directory, which Delete would empty")
	}
	if args[1] == "true" && strings.HasPrefix(home(sh.machine.user)+"/", sh.dir+"/") {
		return errors.New("it is or holds the login's home, which Delete would empty: name a subdirectory")
	}
	return nil
}

func (sh *shell) scan(paths []string) error {
	if sh.missing {
		paths = nil
	}
	var reply strings.Builder
	for _, name := range paths {
		if e, err := sh.stat(name, false); err == nil {
			reply.WriteString(sh.record(name, e))
		}
	}
	return sh.print(reply.String() + endOfReply + sh.hashes(paths, remote.HashedByScan))
}

func (sh *shell) list([]string) error {
	var reply strings.Builder
	if entries, err := sh.tree("."); err == nil && !sh.missing {
		for _, e := range entries {
			reply.WriteString(sh.record(remote.Root+e.name, e))
		}
	}
	return sh.print(reply.String() + endOfReply)
}

// record is what stat prints about a file.
func (sh *shell) record(name string, e entry) string {
	kind := map[fs.FileMode]uint32{0: 0o100000, fs.ModeDir: 0o040000, fs.ModeSymlink: 0o120000}[e.Mode.Type()]
	head := fmt.Sprintf("%x/%d", kind|remote.Permissions(e.Mode), len(e.Data))
	if sh.withOwners {
		head = strings.Join([]string{head, sh.disk.idOf(e.Owner), e.Owner, sh.disk.idOf(e.Group), e.Group}, "/")
	}
	return head + " " + name + "\n"
}

func (sh *shell) hashes(paths []string, maxSize int) string {
	var reply strings.Builder
	for _, name := range paths {
		if e, err := sh.stat(name, false); err == nil && e.Mode.IsRegular() && e.readable && len(e.Data) <= maxSize {
			fmt.Fprintf(&reply, "%x  %s\n", sha256.Sum256(e.Data), name)
		}
	}
	return reply.String() + endOfReply
}

func (sh *shell) targets(paths []string) error {
	var reply strings.Builder
	for _, name := range paths {
		if e, err := sh.stat(name, false); err == nil && e.Mode.Type() == fs.ModeSymlink {
			reply.WriteString(string(e.Data) + "\n")
		}
		reply.WriteString(endOfReply)
	}
	return sh.print(reply.String())
}

// idOf returns the number of a user or group. Every name exists.
func (d *Disk) idOf(name string) string {
	switch _, err := strconv.Atoi(name); {
	case err == nil:
		return name
	case name == root:
		return "0"
	case name == d.login:
		return loginID
	default:
		return strangerID
	}
}

// nameOf returns the name for a number that has one, and anything else as it is.
func (d *Disk) nameOf(id string) string {
	switch id {
	case "0":
		return root
	case loginID:
		return d.login
	default:
		return id
	}
}
