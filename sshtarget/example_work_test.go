package sshtarget_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"strings"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// The usual work of an installer. Each call is safe to repeat.
func ExampleConn() {
	var conn *sshtarget.Conn // from Dial or Wait
	found := func(ctx context.Context) ([]byte, error) {
		root := conn.Sudo()
		if _, err := root.Sync(ctx, os.DirFS("manifests"), "/etc/installer", sshtarget.SyncOptions{Delete: true}); err != nil {
			return nil, err
		}
		cmd := root.Command("kubeadm", "init", "--config", "/etc/installer/kubeadm.yaml") // arguments stay text
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		job, err := cmd.Detach(ctx, "init") // outlives the link, and runs once; cmd.Run is the plain way
		if err != nil {
			return nil, err
		}
		if err := job.Wait(ctx); err != nil {
			return nil, err
		}
		return root.ReadFile(ctx, "/etc/kubernetes/admin.conf")
	}
	if _, err := found(context.Background()); err != nil {
		log.Print(err)
	}
}

func ExampleConn_Command() {
	var conn *sshtarget.Conn // from Dial or Wait
	ctx := context.Background()

	cmd := conn.Sudo().Command("systemctl", "is-active", "containerd")
	state, err := cmd.Output(ctx)
	if exit, ok := errors.AsType[*sshtarget.ExitError](err); ok {
		fmt.Printf("containerd is %s(exit code %d)\n", state, exit.Code)
	} else if err != nil {
		log.Fatal(err)
	}
}

func ExampleConn_WriteFile() {
	var conn *sshtarget.Conn // from Dial or Wait
	ctx := context.Background()

	if err := conn.Sudo().WriteFile(ctx, "/etc/sysctl.d/90-forward.conf", strings.NewReader("net.ipv4.ip_forward = 1\n"), 0o644); err != nil {
		log.Fatal(err)
	}
}

func ExampleConn_Sync() {
	var conn *sshtarget.Conn // from Dial or Wait
	ctx := context.Background()

	report, err := conn.Sudo().Sync(ctx, os.DirFS("manifests"), "/var/lib/gardenadm/manifests", sshtarget.SyncOptions{
		Mode:    0o644,
		DirMode: 0o755,
		Delete:  true,
		DryRun:  true,
		OnChange: func(c sshtarget.Change) {
			if c.Kind == sshtarget.ChangeDelete {
				fmt.Println("would delete", c.Path)
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("would write %d files of %d bytes; %d are up to date\n", report.Written, report.Bytes, report.Unchanged)
}

// Run again after a crash, this follows the first run and starts no second one.
func ExampleCmd_Detach() {
	var conn *sshtarget.Conn // from Dial or Wait
	ctx := context.Background()

	cmd := conn.Sudo().Command("/opt/bin/gardenadm", "init", "-d", "/var/lib/gardenadm/manifests")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	job, err := cmd.Detach(ctx, "init")
	if err != nil {
		log.Fatal(err)
	}
	if err := job.Wait(ctx); err != nil {
		log.Fatal(err)
	}
}

func ExamplePrefixer() {
	lines := sshtarget.NewPrefixer(os.Stdout)
	first, second := lines.Writer("cp-0"), lines.Writer("cp-1") // each as a Cmd's Stdout

	_, _ = io.WriteString(first, "pulling ")
	_, _ = io.WriteString(second, "ready\n")
	_, _ = io.WriteString(first, "images")
	_, _ = first.Close(), second.Close()
	// Output:
	// [cp-1] ready
	// [cp-0] pulling images
}

// A later process can find a job by its name.
func ExampleJob_Status() {
	var conn *sshtarget.Conn // from Dial or Wait

	status, err := conn.Sudo().Job("init").Status(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	switch status.State {
	case sshtarget.JobMissing:
		fmt.Println("never started")
	case sshtarget.JobRunning:
		fmt.Println("still running")
	case sshtarget.JobExited:
		fmt.Println("exit code", status.Code)
	case sshtarget.JobLost:
		fmt.Println("killed, or ended by a reboot")
	}
}

// With a stored offset, a program that restarts shows no output twice.
func ExampleJob_Wait() {
	follow := func(ctx context.Context, conn *sshtarget.Conn, stored *sshtarget.JobOffset) error {
		job := conn.Sudo().Job("init")
		job.Stdout, job.Stderr, job.Offset = os.Stdout, os.Stderr, *stored
		err := job.Wait(ctx)
		*stored = job.Offset
		if errors.Is(err, sshtarget.ErrJobLost) {
			return fmt.Errorf("init may be half done: %w", err)
		}
		return err
	}
	_ = follow
}

func ExampleConn_DownloadTree() {
	var conn *sshtarget.Conn // from Dial or Wait

	err := conn.DownloadTree(context.Background(), "/var/log/pods", "logs", sshtarget.DownloadOptions{
		Filter: func(path string, _ fs.DirEntry) bool { return !strings.HasSuffix(path, ".gz") },
	})
	if errors.Is(err, sshtarget.ErrRemotePermission) {
		log.Fatal("only root may read these: use conn.Sudo()")
	} else if err != nil {
		log.Fatal(err)
	}
}

// This gives a person root's shell on the machine, as ssh does.
func ExampleConn_Interact() {
	var conn *sshtarget.Conn // from Dial or Wait

	if err := conn.Sudo().Interact(context.Background(), os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}
