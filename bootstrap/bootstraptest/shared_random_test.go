package bootstraptest_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
)

var _ = It("A fake machine and a real one agree on random file operations", Label("real", "namespaces", "root"), func(ctx SpecContext) {
	fakeHost, realHost := firstHost(ctx, run(ctx, fakeWorld(ctx))), firstHost(ctx, run(ctx, realWorld(ctx)))
	random := rand.New(rand.NewPCG(1, 2))
	var rounds sync.WaitGroup
	defer rounds.Wait()
	for round := range 10 {
		dir := fmt.Sprint("round", round)
		names, operations := make([]string, 15), make([]func(*sshtarget.Conn) string, 15)
		for i := range operations {
			names[i], operations[i] = randomOperation(ctx, random, dir)
		}
		rounds.Go(func() {
			defer GinkgoRecover()
			for _, host := range []*sshtarget.Conn{fakeHost, realHost} {
				Expect(host.WriteFile(ctx, dir+"/first", strings.NewReader(""), 0o644)).To(Succeed())
			}
			for i, do := range operations {
				Expect(do(fakeHost)).To(Equal(do(realHost)), strings.Join(names[:i+1], "\n"))
			}
			Expect(snapshot(fakeHost.Sudo().FS(ctx, dir))).To(Equal(snapshot(realHost.Sudo().FS(ctx, dir))), strings.Join(names, "\n"))
		})
	}
})

// randomOperation returns an operation that says how it went. Few names make
// files, directories, links and users get in each other's way.
func randomOperation(ctx context.Context, random *rand.Rand, dir string) (string, func(*sshtarget.Conn) string) {
	name := func() string { return path.Join(strings.Split("abab"[random.IntN(3):][:1+random.IntN(2)], "")...) }
	target, content, sudo := path.Join(dir, name()), fmt.Sprint(random.IntN(3)), random.IntN(3) == 0
	mode := []fs.FileMode{0o600, 0o644, 0o755}[random.IntN(3)]
	as := func(host *sshtarget.Conn) *sshtarget.Conn {
		if sudo {
			return host.Sudo()
		}
		return host
	}
	label := fmt.Sprintf("%s, content %s, mode %s, sudo %t", target, content, mode, sudo)
	switch random.IntN(3) {
	case 0:
		return "write " + label, func(host *sshtarget.Conn) string {
			return outcome(as(host).WriteFile(ctx, target, strings.NewReader(content), mode))
		}
	case 1:
		return "read " + label, func(host *sshtarget.Conn) string {
			data, err := as(host).ReadFile(ctx, target)
			return string(data) + outcome(err)
		}
	default:
		file := name()
		source := fstest.MapFS{file: {Data: []byte(content)}, "link": {Data: []byte(name()), Mode: fs.ModeSymlink}}
		options := sshtarget.SyncOptions{Mode: mode, DirMode: mode | 0o700, Delete: random.IntN(2) == 0}
		return fmt.Sprintf("sync %s, file %s, delete %t", label, file, options.Delete), func(host *sshtarget.Conn) string {
			report, err := as(host).Sync(ctx, source, target, options)
			return fmt.Sprint(report.Written, report.Unchanged, report.Deleted, outcome(err))
		}
	}
}

func outcome(err error) string {
	return fmt.Sprintf(" ok=%t missing=%t denied=%t", err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission))
}

func snapshot(fsys fs.FS) map[string]string {
	GinkgoHelper()
	files := map[string]string{}
	Expect(fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := d.Info()
		if files[name] = info.Mode().String(); info.Mode().IsRegular() {
			var data []byte
			data, err = fs.ReadFile(fsys, name)
			files[name] += string(data)
		}
		return err
	})).To(Succeed())
	return files
}
