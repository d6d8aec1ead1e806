package sshtarget_test

import (
	"context"
	"errors"
	"fmt"
	"io"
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
		Delete:   true,
		DryRun:   true,
		OnChange: func(c sshtarget.Change) { fmt.Println(c.Kind, c.Path) },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Unchanged, "files are up to date")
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
