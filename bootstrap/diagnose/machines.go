package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// secretsScript prints, as YAML documents, the files on a machine whose secrets a log may quote.
const secretsScript = `find ` + handover.ManifestsDir + ` /etc/kubernetes/*.conf -type f -exec sh -c 'for f; do printf "\n---\n"; cat "$f"; done' sh {} + 2>/dev/null; true`

// podLogsScript prints the end of each container's log.
const podLogsScript = `cd /var/log/pods 2>/dev/null || exit 0
for f in */*/*.log; do [ ! -f "$f" ] || { printf '==> %s <==\n' "$f" && tail -n 30 "$f"; }; done`

// machineCommands returns what is run on each machine, by the file that takes its output.
func machineCommands() map[string][]string {
	lines := fmt.Sprint(maxLogLines)
	journal := func(args ...string) []string {
		return append([]string{"journalctl", "--no-pager", "-o", "short-iso", "-n", lines}, args...)
	}
	commands := map[string][]string{
		"cloud-init.log":             {"tail", "-n", lines, "/var/log/cloud-init.log"},
		"cloud-init-output.log":      {"tail", "-n", lines, "/var/log/cloud-init-output.log"},
		"sshd.log":                   journal("-u", "ssh", "-u", "sshd"),
		"containerd.log":             journal("-u", "containerd"),
		"kubelet.log":                journal("-u", "kubelet"),
		"gardener-node-agent.log":    journal("-u", "gardener-node-agent", "-u", "gardener-node-init"),
		"google-startup-scripts.log": journal("-u", "google-startup-scripts"), // runs the user data on GCP
		"pods.log":                   {"sh", "-c", podLogsScript},
		"disk.txt":                   {"df", "-Pk"},
		"memory.txt":                 {"cat", "/proc/meminfo"},
		"routes.txt":                 {"sh", "-c", "ip route && ip -6 route || cat /proc/net/route"},
	}
	maps.Copy(commands, controlPlaneCommands())
	return commands
}

func (c *collector) gatherMachines(ctx context.Context) {
	const what = "the machines' logs"
	config := c.Bootstrap
	var deployed handover.Deployed
	switch {
	case c.status != nil && c.status.Worker != "":
		if deployed, c.loginErr = handover.Find(ctx, config.Client, c.Namespace); c.loginErr != nil {
			c.miss(what, c.loginErr)
			return
		}
	case len(config.Static) == 0:
		c.miss(what, errors.New("no Worker was found"))
		return
	default:
		config.Bastion, config.Pools = nil, nil
	}
	var err error
	c.healthOptions, err = deployed.HealthOptions(ctx)
	c.miss("where init has left its kubeconfig", err)
	config.Worker = deployed.Worker
	config.Prepare = func(ctx context.Context, config *bootstrap.Config) error {
		if prepare := c.Bootstrap.Prepare; prepare != nil {
			if err := prepare(ctx, config); err != nil {
				return err
			}
		}
		if err := deployed.Complete(config); err != nil {
			return fmt.Errorf("%w: pass a key that the machines accept", err)
		}
		return nil
	}
	c.loginErr = bootstrap.Each(ctx, config, func(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) error {
		flow.Status(ctx, "reading the logs of "+m.Name)
		return c.gatherMachine(ctx, m, conn.Sudo())
	})
	for _, err := range errs.Split[*bootstrap.MachineError](c.loginErr) {
		c.miss(what, err)
	}
}

// gatherMachine fails if no command runs as root there, and lists any lesser failure.
func (c *collector) gatherMachine(ctx context.Context, m bootstrap.Machine, root *sshtarget.Conn) error {
	if err := c.learnMachineSecrets(ctx, root); err != nil {
		return err
	}
	name, view := m.Name, health.Look(ctx, m, root, c.healthOptions)
	c.mu.Lock()
	c.views = append(c.views, view)
	c.mu.Unlock()
	c.miss("init/"+name, c.gatherInit(ctx, name, root))
	for file, argv := range machineCommands() {
		c.keepLog(ctx, "machines/"+name+"/"+file, func(ctx context.Context, w io.Writer) error {
			cmd := root.Command(argv[0], argv[1:]...)
			cmd.Stdout = w
			return explainMissing(cmd.Run(ctx), argv[0])
		})
	}
	return nil
}

// explainMissing shortens the error of a program that is missing, which is common.
func explainMissing(err error, program string) error {
	if exit, ok := errors.AsType[*sshtarget.ExitError](err); ok && exit.Code == 127 {
		return errors.New("the machine has no " + program)
	}
	return err
}

// storedObject has the fields that we read from a Secret or a List. Other kinds are
// decoded into it too, for their Kind.
type storedObject struct {
	Kind       string
	Data       map[string][]byte
	StringData map[string]string
	Items      []storedObject
}

func (c *collector) learnMachineSecrets(ctx context.Context, root *sshtarget.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, itemTimeout)
	defer cancel()
	output, err := root.Shell(secretsScript).Output(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for document := range strings.SplitSeq(string(output), "\n---") {
		var object storedObject
		// A kubeconfig, a ShootState and a document that cannot be decoded may hold secrets
		// anywhere, so their whole text is searched. Other kinds are not: they can hold
		// megabytes of charts.
		err := yaml.Unmarshal([]byte(document), &object)
		if err != nil && object.Kind != "ConfigMap" || cmp.Or(object.Kind, "Config") == "Config" || object.Kind == "ShootState" {
			c.secrets.addWithin(document)
		}
		for _, item := range append(object.Items, object) {
			if item.Kind != "Secret" && object.Kind != "SecretList" {
				continue
			}
			for _, value := range item.Data {
				c.secrets.add(string(value))
			}
			for _, value := range item.StringData {
				c.secrets.add(value)
			}
		}
	}
	return nil
}

func (c *collector) gatherInit(ctx context.Context, machine string, root *sshtarget.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, itemTimeout)
	defer cancel()
	attempt, status, err := guard.LastInit(ctx, root)
	if err != nil || status.State == sshtarget.JobMissing {
		return err
	}
	if status.State == sshtarget.JobRunning { // its output has no end to wait for
		ctx, cancel = context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
	}
	stdout, stderr := newLog(), newLog()
	job := root.Job(guard.InitJob(attempt))
	job.Stdout, job.Stderr = stdout, stderr
	err = job.Wait(ctx)
	c.keep("init/"+machine+".stdout", wholeLines(stdout))
	c.keep("init/"+machine+".stderr", wholeLines(stderr))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inits[machine] = status
	if _, exited := errors.AsType[*sshtarget.ExitError](err); exited || errors.Is(err, sshtarget.ErrJobLost) || status.State == sshtarget.JobRunning {
		return nil
	}
	return err
}
