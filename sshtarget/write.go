package sshtarget

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// UploadOptions are the settings of [Conn.Upload].
type UploadOptions struct {
	// Mode is the file's mode. Zero means 0600.
	Mode fs.FileMode
	// Owner and Group are names or numbers on the machine. Empty means those of
	// the writer: the login user, or root on [Conn.Sudo].
	Owner, Group string
	// Progress, if set, is told the bytes sent so far, one call at a time. The
	// total is -1 unless the source is a regular file or has a Len method.
	Progress func(done, total int64)
}

// WriteFile replaces the file at path with the contents of r and makes any
// missing parents. Readers on the machine see the old file or the new one,
// never a part. After [ErrConnectionLost] or the end of ctx it may be either;
// after any other error it is the old one. WriteFile is safe to repeat, and does
// not close r.
//
// The file gets mode exactly, whatever the umask, and zero means no rights. A
// relative path is relative to the login's home. A symbolic link at path is
// replaced, not followed. Errors are [*fs.PathError]s.
func (c *Conn) WriteFile(ctx context.Context, path string, r io.Reader, mode fs.FileMode) error {
	return c.pathError("write", path, c.write(ctx, path, r, UploadOptions{Mode: mode}))
}

// Upload is [Conn.WriteFile] with an owner and progress. With zero options it
// writes a private file.
func (c *Conn) Upload(ctx context.Context, path string, r io.Reader, o UploadOptions) error {
	if o.Mode == 0 {
		o.Mode = privateFile
	}
	return c.pathError("write", path, c.write(ctx, path, r, o))
}

func (c *Conn) write(ctx context.Context, target string, r io.Reader, o UploadOptions) error {
	dir, name := path.Split(operand(target))
	if name == "" || name == "." || name == ".." {
		return fmt.Errorf("%w: the path must end in a file's name", fs.ErrInvalid)
	}
	if r == nil {
		return fmt.Errorf("%w: the source is nil", fs.ErrInvalid)
	}
	owner, err := ownerOperand(o.Owner, o.Group)
	if err != nil {
		return err
	}
	opening := []remote.Call{remote.Do("need", "dd"), remote.Do("replaceable", dir+name), remote.Do("parents", dir)}
	u := c.newUploader(ctx, sizeOf(r), o.Progress)
	defer u.close()
	return c.transact(ctx, opening, func(ctx context.Context, t *transfer) error {
		if err := t.send(append(c.abandoned.sweep(dir), remote.Do("stage", dir))...); err != nil {
			return err
		}
		if err := u.upload(ctx, t, nil, func(ctx context.Context) error { return u.put(ctx, dir, name, r) }); err != nil {
			return err
		}
		names := []string{"./" + name}
		if err := t.send(publishCalls(dir, names, owner, map[fs.FileMode][]string{o.Mode: names})...); err != nil {
			return err
		}
		return t.finish()
	})
}

// publishCalls give the named files in the stage of dir their owner, then their
// modes, since chown clears the setuid bit, and move them into dir.
func publishCalls(dir string, names []string, owner string, modes map[fs.FileMode][]string) []remote.Call {
	var calls []remote.Call
	if owner != "" {
		calls = batched(remote.Do("staged", dir, "chown", "-h", "--", owner), names)
	}
	for mode, names := range modes {
		calls = append(calls, batched(remote.Do("staged", dir, "chmod", modeOperand(mode)), names)...)
	}
	return append(calls, batched(remote.Do("staged", dir, "mv", "-f"), names, "..")...)
}

func modeOperand(mode fs.FileMode) string {
	return fmt.Sprintf("%04o", remote.Permissions(mode))
}

// ownerOperand returns the argument for chown, or "" if there is nothing to set.
func ownerOperand(owner, group string) (string, error) {
	if strings.ContainsAny(owner+group, ":\x00") {
		return "", fmt.Errorf("%w: Owner %q and Group %q must each be one name or number", fs.ErrInvalid, owner, group)
	}
	return strings.TrimSuffix(owner+":"+group, ":"), nil
}

// sizeOf returns how much r has left, or -1. It is a hint: r is read to its end.
func sizeOf(r io.Reader) int64 {
	switch r := r.(type) {
	case interface{ Len() int }:
		return int64(r.Len())
	case fs.File:
		info, err := r.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return -1
		}
		var offset int64
		if seeker, ok := r.(io.Seeker); ok {
			offset, _ = seeker.Seek(0, io.SeekCurrent)
		}
		return info.Size() - offset
	default:
		return -1
	}
}
