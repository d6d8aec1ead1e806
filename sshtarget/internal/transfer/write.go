package transfer

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// WriteOptions are sshtarget.UploadOptions, except that a zero Mode means no
// permissions.
type WriteOptions struct {
	Mode         fs.FileMode
	Owner, Group string
	Progress     func(done, total int64)
	NoFlush      bool
}

// Write is sshtarget.Conn.Upload.
func (c Client) Write(ctx context.Context, target string, r io.Reader, o WriteOptions) error {
	dir, name := path.Split(remote.Path(target))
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
	opening := []remote.Call{remote.Need("dd", "stat"), c.Abandoned.stop(), remote.Replaceable(dir + name), remote.Parents(dir)}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, size := steady(ctx, r)
	u := c.newUploader(ctx, size, o.Progress)
	defer u.close()
	return c.withWriter(ctx, opening, func(ctx context.Context, w *writer) error {
		if err := w.listen(); err != nil {
			return err
		}
		if err := w.Send(append(remote.Sweep(dir), remote.Stage(dir)...)...); err != nil {
			return err
		}
		names := []string{"./" + name}
		if err := u.upload(ctx, w, nil, func(ctx context.Context) error { return u.put(ctx, dir, names[0], r) }); err != nil {
			return err
		}
		calls := remote.Publish(dir, names, owner, map[fs.FileMode][]string{o.Mode: names})
		if !o.NoFlush {
			calls = flushed(calls, []remote.Call{remote.Flush(dir + w.stage + "/" + name)}, []remote.Call{remote.Flush(dir+name, dir)})
		}
		return u.finish(calls)
	})
}

// ownerOperand returns the argument for chown, or "" if there is nothing to set.
func ownerOperand(owner, group string) (string, error) {
	if strings.ContainsAny(owner+group, ":\x00") {
		return "", fmt.Errorf("%w: the owner %q and the group %q must each be one name or number", fs.ErrInvalid, owner, group)
	}
	return strings.TrimSuffix(owner+":"+group, ":"), nil
}
