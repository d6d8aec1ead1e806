package transfer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"time"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

var (
	errEmptyPath  = fmt.Errorf("%w: the path is empty", fs.ErrInvalid)
	errEndedEarly = fmt.Errorf("%w: the machine's output was cut short: try again", io.ErrUnexpectedEOF)
	errChanged    = errors.New("it changed while it was read: try again when nothing writes to it")
)

// Download is sshtarget.Conn.Download.
func (c Client) Download(ctx context.Context, path string, w io.Writer) error {
	if path == "" {
		return errEmptyPath
	}
	got := &receiver{w: cmp.Or(w, io.Discard), sum: sha256.New(), busy: make(chan struct{}, 1), closed: make(chan struct{})}
	defer got.close()
	stderr, err := c.Stream(ctx, remote.Fetch(path), got)
	if err != nil {
		return err
	}
	switch length, sum, ok := remote.ParseFetched(stderr); {
	case !ok || length != got.length:
		return errEndedEarly
	case sum != "" && sum != hex.EncodeToString(got.sum.Sum(nil)): // a file that has only grown, such as a log, is no error
		return errChanged
	default:
		return nil
	}
}

// receiver counts and hashes a download on its way to the caller's writer.
type receiver struct {
	w      io.Writer
	sum    hash.Hash
	length int64

	busy   chan struct{} // full while w is in use
	closed chan struct{}
}

func (r *receiver) Write(p []byte) (int, error) {
	select {
	case r.busy <- struct{}{}:
		defer func() { <-r.busy }()
	case <-r.closed:
		return 0, fs.ErrClosed
	}
	r.sum.Write(p)
	r.length += int64(len(p))
	return r.w.Write(p)
}

// close gives a Write that is under way a moment to return, and refuses later ones.
func (r *receiver) close() {
	select {
	case r.busy <- struct{}{}:
	case <-time.After(shell.ConfirmWindow):
	}
	close(r.closed)
}
