package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"text/template"
	"time"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	configFile = "/var/lib/installer/kubeadm.yaml"
	// tokenFile is the only place where a join token appears outside the cluster.
	// /run is kept in memory.
	tokenFile      = "/run/installer/join.conf"
	kubeadmTimeout = 20 * time.Minute
)

func (in *installer) initControlPlane(ctx context.Context) error {
	m := in.controlPlaneMachine()
	host, err := in.conn.Connect(ctx, m.Name)
	if err != nil {
		return err
	}
	root := host.Sudo()
	return runKubeadm(ctx, root, func() error { return in.writeConfig(ctx, m, root) }, "init", "--skip-token-print")
}

// joinOthers works on all other machines at once. Each gets a token of its own.
func (in *installer) joinOthers(ctx context.Context) error {
	return in.conn.Each(ctx, func(ctx context.Context, m bootstrap.Machine, host *sshtarget.Conn) error {
		if in.isControlPlane(m) {
			return nil
		}
		root := host.Sudo()
		var token node.JoinToken
		err := runKubeadm(ctx, root, func() (err error) {
			if token, err = node.NewJoinToken(ctx, in.cluster, kubeadmTimeout, node.KubeadmJoinGroup); err != nil {
				return err
			}
			kubeconfig, err := token.Kubeconfig(in.api)
			if err != nil {
				return err
			}
			return errors.Join(root.WriteFile(ctx, tokenFile, bytes.NewReader(kubeconfig), 0o600), in.writeConfig(ctx, m, root))
		}, "join")
		if ctx.Err() != nil {
			return err // kubeadm may still need the token, which expires by itself
		}
		return errors.Join(err, token.Revoke(ctx, in.cluster))
	})
}

// runKubeadm runs "kubeadm VERB" as a job, which outlives the SSH connection and
// this program. If an earlier run has started that job, it returns that one's
// result. It calls prepare only if it starts the job.
func runKubeadm(ctx context.Context, root *sshtarget.Conn, prepare func() error, verb string, flags ...string) error {
	name := "kubeadm-" + verb
	job := root.Job(name)
	status, err := job.Status(ctx)
	if err != nil {
		return err
	}
	// kubeadm writes this file for the kubelet, and "kubeadm reset" deletes it. If a job
	// has ended and the file is missing, the machine is in no cluster, and we start afresh.
	_, err = root.ReadFile(ctx, "/etc/kubernetes/kubelet.conf")
	inNoCluster := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && !inNoCluster:
		return err
	case status.State == sshtarget.JobMissing && !inNoCluster:
		return fmt.Errorf(`%s is in a cluster already, but not through our "kubeadm %s": check --control-plane and the inventory`, root.Name(), verb)
	case status.State != sshtarget.JobRunning && inNoCluster:
		if err := errors.Join(job.Remove(ctx), prepare()); err != nil {
			return err
		}
		args := append([]string{verb, "--config", configFile}, flags...)
		if job, err = root.Command("kubeadm", args...).Detach(ctx, name); err != nil {
			return err
		}
	}

	err = job.Wait(ctx)
	if _, failed := errors.AsType[*sshtarget.ExitError](err); failed || errors.Is(err, sshtarget.ErrJobLost) {
		return fmt.Errorf("%w\nRemove the cause, run \"kubeadm reset\" on %s, and start the installer again", err, root.Name())
	}
	return err
}

// writeConfig fills in kubeadm's configuration for m. The inventory has checked
// that its name and IP hold nothing that YAML would misread.
func (in *installer) writeConfig(ctx context.Context, m bootstrap.Machine, root *sshtarget.Conn) error {
	// Without a version, kubeadm would ask the internet for the newest one.
	version, err := root.Command("kubeadm", "version", "--output", "short").Output(ctx)
	if err != nil {
		return err
	}
	parsed, err := template.New("kubeadm.yaml").Option("missingkey=error").Parse(in.template)
	if err != nil {
		return err
	}
	var config bytes.Buffer
	if err := parsed.Execute(&config, map[string]string{
		"NodeName": node.Name(m), "IP": internalIP(m).String(), "PodSubnet": podSubnet.String(),
		"Version": strings.TrimSpace(string(version)), "TokenFile": tokenFile,
	}); err != nil {
		return err
	}
	return root.WriteFile(ctx, configFile, &config, 0o600)
}
