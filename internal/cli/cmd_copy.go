package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// place is one side of a copy.
type place struct {
	remote        bool
	machine, path string
}

// stream reports whether the place is standard input or output.
func (p place) stream() bool { return !p.remote && p.path == "-" }

// parsePlace follows scp: a colon before the first slash ends a machine's name.
func parsePlace(arg string) place {
	machine, rest, found := strings.Cut(arg, ":")
	if !found || strings.ContainsAny(machine, `/\`) || filepath.VolumeName(arg) != "" {
		return place{path: arg}
	}
	if rest == "~" || strings.HasPrefix(rest, "~/") { // no shell expands ~, but a relative path starts in the home directory
		rest = "." + rest[1:]
	}
	return place{remote: true, machine: machine, path: cmp.Or(rest, ".")}
}

func (t *tool) copyCommand() *cobra.Command {
	var (
		o    = sshtarget.SyncOptions{KeepPermissions: true}
		many manyFlags
	)
	cmd := &cobra.Command{
		Use:   "cp SOURCE TARGET",
		Short: "Copy a file or a directory's contents to or from a machine",
		Long: `Copy a file or a directory's contents. One side is MACHINE:PATH, or :PATH for the default machine.
Each file appears whole. A file that exists on the machine keeps its mode, owner and group, and a
new one is private to its owner, unless a flag says otherwise. Of a directory only what differs is
sent. With --all or a list, as in a,b:PATH, a download goes to TARGET/MACHINE.
A download keeps its mode. The other side may be - for standard input or output.`,
		Example: "  gardenboot cp --sudo manifests :/var/lib/gardenadm/manifests\n  gardenboot cp --sudo z1:/var/log/syslog .",
		Args:    exactly(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return t.copy(cmd.Context(), many, parsePlace(args[0]), parsePlace(args[1]), o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&t.login.sudo, "sudo", false, "act as root on the machine")
	flags.BoolVar(&o.PreserveMode, "preserve-mode", false, "give uploads the source's permissions")
	flags.StringVar(&o.Owner, "owner", "", "owner of uploads")
	flags.StringVar(&o.Group, "group", "", "group of uploads")
	flags.BoolVar(&o.Delete, "delete", false, "remove from the machine's directory what the source lacks")
	flags.BoolVar(&o.DryRun, "dry-run", false, "list what the upload of a directory would change")
	t.addManyFlags(cmd, &many)
	t.addLoginFlags(cmd)
	return cmd
}

func (t *tool) copy(ctx context.Context, many manyFlags, from, to place, o sshtarget.SyncOptions) error {
	if from.remote == to.remote {
		return errors.New("exactly one of SOURCE and TARGET must be MACHINE:PATH or :PATH")
	}
	var mode fs.FileMode // of a local source
	if to.remote && !from.stream() {
		source, err := os.Stat(from.path)
		if err != nil {
			return err
		}
		mode = source.Mode()
	}
	machines := from.machine + to.machine
	several := many.several(machines)
	switch {
	case from.remote && (o.PreserveMode || o.Owner != "" || o.Group != ""):
		return errors.New("--preserve-mode, --owner and --group are for uploads")
	case (o.Delete || o.DryRun) && !mode.IsDir():
		return errors.New("--delete and --dry-run are for the upload of a directory")
	case from.stream() && o.PreserveMode:
		return errors.New("standard input has no mode: leave --preserve-mode out")
	case several && (from.stream() || to.stream()):
		return errors.New("- is for one machine: to copy to or from several, name a file")
	}
	t.shown = to.stream() // a failure must not add JSON to the file's content
	return t.onChosen(ctx, many, machines, exitFailure, func(ctx context.Context, conn *sshtarget.Conn, out *machineOutput) error {
		o, target, progress := o, to.path, t.newBar()
		if several || to.stream() {
			progress = &bar{w: io.Discard}
		}
		o.Progress = progress.update
		if mode.IsDir() {
			return uploadTree(ctx, conn, from.path, target, o, progress, out.stdout, out.stderr)
		}
		defer progress.finish()
		switch {
		case from.stream():
			return uploadStream(ctx, conn, t.stdin, target, o)
		case to.stream():
			return conn.Download(ctx, from.path, out.stdout)
		case to.remote:
			return uploadFile(ctx, conn, from.path, target, mode, o)
		case several:
			target = filepath.Join(target, conn.Name())
			if err := os.MkdirAll(target, 0o700); err != nil {
				return err
			}
		}
		return download(ctx, conn, from.path, target, progress)
	})
}

func uploadTree(ctx context.Context, conn *sshtarget.Conn, from, to string, o sshtarget.SyncOptions, bar *bar, stdout, stderr io.Writer) error {
	summary := "%d written, %d unchanged, %d deleted\n"
	if o.DryRun {
		summary = "dry run: " + summary
		o.OnChange = func(c sshtarget.Change) { fmt.Fprintf(stdout, "%s %q\n", c.Kind, c.Path) }
	}
	report, err := conn.Sync(ctx, os.DirFS(from), to, o)
	bar.finish()
	if err == nil {
		fmt.Fprintf(stderr, summary, report.Written, report.Unchanged, report.Deleted)
	}
	return err
}

func uploadFile(ctx context.Context, conn *sshtarget.Conn, from, to string, mode fs.FileMode, o sshtarget.SyncOptions) error {
	if isDir, err := isRemoteDir(ctx, conn, to); err != nil {
		return err
	} else if isDir {
		to += "/" + filepath.Base(from)
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return uploadContent(ctx, conn, file, to, mode, o)
}

func uploadStream(ctx context.Context, conn *sshtarget.Conn, stdin io.Reader, to string, o sshtarget.SyncOptions) error {
	if isDir, err := isRemoteDir(ctx, conn, to); err != nil {
		return err
	} else if isDir {
		return fmt.Errorf("%s is a directory, and standard input has no name: name the file", to)
	}
	return uploadContent(ctx, conn, stdin, to, 0, o)
}

// uploadContent writes the file to. mode is that of the source.
func uploadContent(ctx context.Context, conn *sshtarget.Conn, content io.Reader, to string, mode fs.FileMode, o sshtarget.SyncOptions) error {
	upload, exists, err := permissionsOf(ctx, conn, to)
	if err != nil {
		return err
	}
	if o.PreserveMode {
		upload.Mode = mode.Perm()
	} else if !exists {
		upload.Mode = 0o600 | mode&0o100
	}
	upload.Owner, upload.Group, upload.Progress = cmp.Or(o.Owner, upload.Owner), cmp.Or(o.Group, upload.Group), o.Progress
	if err := conn.Upload(ctx, to, content, upload); err != nil || upload.Mode != 0 {
		return err
	}
	// Some systems give /etc/shadow the mode 0000. Upload reads a zero mode as "use the
	// default", so we set it afterwards.
	return conn.Command("chmod", "0", remote.Path(to)).Run(ctx)
}

// permissionsOf returns the mode, owner and group of the file at name, or of the one
// that it links to.
func permissionsOf(ctx context.Context, conn *sshtarget.Conn, name string) (o sshtarget.UploadOptions, exists bool, err error) {
	const script = `[ ! -f "$1" ] || exec stat -L -c '%f %u %g' "$1"`
	output, err := conn.Command("sh", "-c", script, "sh", remote.Path(name)).Output(ctx)
	if err != nil || len(output) == 0 {
		return o, false, err
	}
	var mode uint32
	if _, err := fmt.Sscanf(string(output), "%x %s %s", &mode, &o.Owner, &o.Group); err != nil {
		return o, false, fmt.Errorf("read the permissions of %s: stat printed %.100q", name, output)
	}
	o.Mode = remote.FileMode(mode)
	return o, true, nil
}

func download(ctx context.Context, conn *sshtarget.Conn, from, to string, bar *bar) error {
	if isDir, err := isRemoteDir(ctx, conn, from); err != nil {
		return err
	} else if isDir {
		return conn.DownloadTree(ctx, from, to, sshtarget.DownloadOptions{Progress: bar.update})
	}
	if info, err := os.Stat(to); err == nil && info.IsDir() {
		to = filepath.Join(to, path.Base(from))
	}
	source, found, err := permissionsOf(ctx, conn, from)
	if err != nil {
		return err
	}
	err = localfile.ReplaceStream(to, func(w io.Writer) error { return conn.Download(ctx, from, &meter{w: w, bar: bar}) })
	if err != nil || !found {
		return err
	}
	return os.Chmod(to, source.Mode.Perm()) // as in a tree, never setuid or setgid
}

func isRemoteDir(ctx context.Context, conn *sshtarget.Conn, name string) (bool, error) {
	if strings.HasSuffix(name, "/") {
		return true, nil
	}
	err := conn.Command("test", "-d", name).Run(ctx)
	if exit, ok := errors.AsType[*sshtarget.ExitError](err); ok && exit.Code == 1 {
		return false, nil
	}
	return err == nil, err
}

// meter shows the bytes that pass through it on a bar.
type meter struct {
	w    io.Writer
	bar  *bar
	done int64
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	m.bar.update(m.done, -1)
	return m.w.Write(p)
}
