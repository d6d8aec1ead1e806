package sshtarget

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// ReadFile returns the contents of the file at path, which may be 64 MiB long at
// most ([ErrTooLarge]). Errors are [*fs.PathError]s, and match [fs.ErrNotExist]
// and [fs.ErrPermission] where those are the cause.
func (c *Conn) ReadFile(ctx context.Context, path string) ([]byte, error) {
	content := &boundedBuffer{instead: "call Download"}
	if err := c.Download(ctx, path, content); err != nil {
		return nil, err
	}
	return content.bytes(), nil
}

// Download streams the file at path to w, whatever its size. After an error, w
// may have a part of it. Errors are as for [Conn.ReadFile].
func (c *Conn) Download(ctx context.Context, path string, w io.Writer) error {
	return c.pathError("read", path, c.stream(ctx, "fetch", path, w))
}

// stream copies what a call of the files library prints about a path to w.
func (c *Conn) stream(ctx context.Context, call, path string, w io.Writer) error {
	if path == "" {
		return fmt.Errorf("%w: the path is empty", fs.ErrInvalid)
	}
	reader := Cmd{conn: c, Grace: stopTick}
	return fileError(reader.execute(ctx, w, remote.Files, remote.Do(call, operand(path))))
}
