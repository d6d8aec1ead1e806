package soak_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing/fstest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

const (
	dir      = "/var/lib/soak"
	echoAddr = "127.0.0.1:7007"
)

// world is what the workers share.
type world struct {
	host     *sandbox.Host
	config   sshtarget.Config
	conn     *sshtarget.Conn
	local    string // a directory for sources
	finished atomic.Int64

	mu       sync.Mutex
	outcomes map[string]*outcome
	tally    tally
	findings []string
	ran      []int // commands that reported success
}

type outcome struct{ succeeded, failed int }

// operation has its own handle on the shared link, and its own randomness.
type operation struct {
	*world
	id   int
	rand *rand.Rand
	root *sshtarget.Conn
}

type kind struct {
	name string
	run  func(*operation, context.Context) error
}

func kinds() []kind {
	return []kind{
		{"command", (*operation).command}, {"write", (*operation).write}, {"sync", (*operation).sync},
		{"tunnel", (*operation).tunnel}, {"close", (*operation).close}, {"changing", (*operation).changing},
	}
}

func (w *world) note(count *int, format string, id int, detail string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*count++
	w.findings = append(w.findings, fmt.Sprintf(format, id, detail))
}

func (w *world) run(ctx context.Context, id int) {
	defer w.finished.Add(1)
	op := &operation{world: w, id: id, rand: rand.New(rand.NewPCG(*seed, uint64(id))), root: w.conn.Borrow().Sudo()}
	defer op.root.Close()
	kind := kinds()[op.rand.IntN(len(kinds()))]
	if op.rand.IntN(10) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(op.rand.IntN(500))*time.Millisecond)
		defer cancel()
	}
	result := make(chan error, 1)
	go func() { result <- kind.run(op, ctx) }()
	var err error
	select {
	case err = <-result:
	case <-time.After(hangLimit):
		err = errors.New("hung")
		w.note(&w.tally.Hangs, "operation %d hangs: %s", id, kind.name)
	}
	if err != nil {
		GinkgoWriter.Printf("%d %s: %v\n", id, kind.name, err)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.outcomes[kind.name] == nil {
		w.outcomes[kind.name] = &outcome{}
	}
	if err == nil {
		w.outcomes[kind.name].succeeded++
	} else {
		w.outcomes[kind.name].failed++
	}
}

func (o *operation) command(ctx context.Context) error {
	lines := o.rand.IntN(60000)
	out, err := o.root.Command("sh", "-c", `echo "$0" >>/var/lib/runs; seq "$1"`, strconv.Itoa(o.id), strconv.Itoa(lines)).Output(ctx)
	if err != nil {
		return err
	}
	if bytes.Count(out, []byte("\n")) != lines {
		o.note(&o.tally.WrongResults, "command %d %s", o.id, "lost output")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ran = append(o.ran, o.id)
	return nil
}

// write replaces a file that others write too, and now and then a large one.
func (o *operation) write(ctx context.Context) error {
	size := o.rand.IntN(2 << 20)
	if o.rand.IntN(25) == 0 {
		size += 16 << 20
	}
	name := fmt.Sprintf("%s/file-%d", dir, o.rand.IntN(4))
	err := o.root.WriteFile(ctx, name, bytes.NewReader(content(o.id, size)), 0o600)
	o.checkFile(name, err == nil)
	return err
}

func (o *operation) sync(ctx context.Context) error {
	tree, target := fstest.MapFS{}, fmt.Sprintf("%s/tree-%d", dir, o.rand.IntN(3))
	for i := range 12 {
		version := o.rand.IntN(2) // so that some files are unchanged
		tree[fmt.Sprintf("%d/%d", i%3, i)] = &fstest.MapFile{Data: content(version, i*i*2500)}
	}
	_, err := o.root.Sync(ctx, tree, target, sshtarget.SyncOptions{})
	for name := range tree {
		o.checkFile(target+"/"+name, err == nil)
	}
	return err
}

// changingDir is a directory whose files call change after each read of a part.
type changingDir struct {
	path   string
	change func()
}

type changingFile struct {
	*os.File
	change func()
}

func (d changingDir) Open(name string) (fs.File, error) {
	file, err := os.Open(filepath.Join(d.path, name))
	return changingFile{file, d.change}, err
}

func (f changingFile) Read(p []byte) (int, error) {
	defer f.change()
	return f.File.Read(p[:min(len(p), 16<<10)])
}

// changing syncs a file that is rewritten while it is read, now and then, and fetches it back.
func (o *operation) changing(ctx context.Context) error {
	local, target := filepath.Join(o.local, strconv.Itoa(o.id)), fmt.Sprintf("%s/changing-%d", dir, o.rand.IntN(3))
	defer os.RemoveAll(local)
	size, source := o.rand.IntN(600<<10), changingDir{local, func() {}}
	write := func(version int) error { return os.WriteFile(local+"/f", content(version, size), 0o600) }
	if err := errors.Join(os.Mkdir(local, 0o700), write(o.id)); err != nil {
		return err
	}
	if o.rand.IntN(2) == 0 {
		source.change = sync.OnceFunc(func() { _ = write(o.id + 1) })
	}
	_, err := o.root.Sync(ctx, source, target, sshtarget.SyncOptions{})
	o.checkFile(target+"/f", err == nil)
	if err != nil {
		return err
	}
	data, err := o.root.ReadFile(ctx, target+"/f")
	if err == nil && !isVersion(data) {
		o.note(&o.tally.TornFiles, "download %d %s", o.id, "is no version that was written")
	}
	return err
}

func (o *operation) tunnel(ctx context.Context) error {
	tunnel, err := o.root.DialContext(ctx, "tcp", echoAddr)
	if err != nil {
		return err
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	defer tunnel.Close()
	sent := content(o.id, o.rand.IntN(200<<10))
	sending.Go(func() { _, _ = tunnel.Write(sent) })
	received := make([]byte, len(sent))
	if _, err := io.ReadFull(tunnel, received); err != nil {
		return err
	}
	if !bytes.Equal(received, sent) {
		o.note(&o.tally.WrongResults, "tunnel %d %s", o.id, "changed its bytes")
	}
	return nil
}

// close hangs up a login of its own in the middle of a write.
func (o *operation) close(ctx context.Context) error {
	own, err := sshtarget.Dial(ctx, targetOf(o.host), o.config)
	if err != nil {
		return err
	}
	o.root = own.Sudo()
	delay := time.Duration(o.rand.IntN(200)) * time.Millisecond
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { _ = o.write(ctx) })
	time.Sleep(delay)
	return own.Close()
}

// content starts with what it takes to make it again.
func content(version, size int) []byte {
	data := make([]byte, 16+size)
	binary.BigEndian.PutUint64(data, uint64(version))
	binary.BigEndian.PutUint64(data[8:], uint64(size))
	var key [32]byte
	copy(key[:], data[:16])
	_, _ = rand.NewChaCha8(key).Read(data[16:])
	return data
}

func isVersion(data []byte) bool {
	return len(data) >= 16 && bytes.Equal(data, content(int(binary.BigEndian.Uint64(data)), len(data)-16))
}

func (o *operation) checkFile(name string, mustExist bool) {
	data, err := o.host.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) && !mustExist {
		return
	}
	if !isVersion(data) {
		o.note(&o.tally.TornFiles, "after operation %d, %s is no version that was written", o.id, name)
	}
}

// checkMachine looks at what is left when all operations have returned.
func (w *world) checkMachine(ctx context.Context) {
	GinkgoHelper()
	log, err := w.host.ReadFile("/var/lib/runs")
	Expect(err).NotTo(HaveOccurred())
	runs := strings.Fields(string(log))
	w.tally.RunTwice = len(runs) - len(slices.Compact(slices.Sorted(slices.Values(runs))))
	for _, id := range w.ran {
		if !slices.Contains(runs, strconv.Itoa(id)) {
			w.note(&w.tally.WrongResults, "command %d %s", id, "succeeded and never ran")
		}
	}
	for range 50 { // the last writers may still be tidying up
		stages, _ := w.host.Run(ctx, "find "+dir+" -name '.gardenboot-*'")
		w.tally.Stages = len(strings.Fields(stages))
		if w.tally.Stages == 0 {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	files, err := w.host.Run(ctx, "find "+dir+" -type f ! -path '*/.gardenboot-*'")
	Expect(err).NotTo(HaveOccurred())
	for name := range strings.FieldsSeq(files) {
		(&operation{world: w}).checkFile(name, true)
	}
}

// serveEcho answers on the machine's loopback until the spec ends.
func serveEcho(host *sandbox.Host) {
	GinkgoHelper()
	listener, err := host.Listen(echoAddr)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func(conn io.ReadWriteCloser) {
				defer conn.Close()
				_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) // splice would keep pipes in a pool
			}(conn)
		}
	}()
}
