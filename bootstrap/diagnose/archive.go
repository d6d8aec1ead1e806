package diagnose

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	maxLog       = 256 << 10 // the end of it is kept
	maxDirectory = 8 << 20   // for each of the archive's top directories
	maxLogLines  = 2000
	itemTimeout  = 20 * time.Second
)

// Options say what [Archive] looks at.
type Options struct {
	// Bootstrap says how to reach the cluster and the machines, as for
	// [bootstrap.Each]. Its Worker is not needed: [handover.Find] takes the one in the
	// namespace, and adds the stored key. If its Prepare fails, the archive lacks only
	// what is on the machines. Without a Client, only Static is looked at.
	Bootstrap bootstrap.Config
	// Namespace is the Worker's. Empty: that of Bootstrap.Worker.
	Namespace string
	// Pods gives the logs of the Pods in Namespace and in the namespaces
	// extension-*. It is CoreV1() of a client-go clientset. Nil: no such logs.
	Pods corev1client.PodsGetter
	// Secrets are further values to hide, such as those of [handover.Init.Env].
	Secrets []string
	// Timeout bounds the gathering, of which the cluster may take half. The
	// removal of a Bastion comes on top. Zero: 10 minutes.
	Timeout time.Duration
}

// Report sums up an archive.
type Report struct {
	// Cause is the likely cause, in one line.
	Cause string `json:"cause"`
	// InitOutput holds the last lines of init's output, unless init has succeeded.
	InitOutput []string `json:"initOutput,omitempty"`
	// Findings are what the machine of a broken API server shows: its services, and
	// the last lines of its logs.
	Findings []string `json:"findings,omitempty"`
	// Health is the new cluster's. Nil: there is none yet, or no machine answered.
	Health *health.Report `json:"health,omitempty"`
	// Status is the bootstrap cluster's view. Nil: it could not be read.
	Status *Status `json:"status,omitempty"`
	// Missing lists what could not be got, and why.
	Missing []string `json:"missing"`
}

// String returns the text of summary.txt.
func (r Report) String() string {
	text := "Likely cause: " + r.Cause + "\n"
	list := func(title string, lines []string) {
		if len(lines) > 0 {
			text += "\n" + title + ":\n  " + strings.Join(lines, "\n  ") + "\n"
		}
	}
	list("The end of init's output", r.InitOutput)
	list("On that machine", r.Findings)
	if r.Health != nil {
		text += "\n" + r.Health.String()
	}
	if r.Status != nil {
		text += "\n" + r.Status.String()
	}
	list("Could not get", r.Missing)
	return text
}

// Archive writes a gzipped tar file for a bug report to w:
//
//	summary.txt, summary.json   the Report
//	init/MACHINE.stdout, .stderr
//	objects/KIND.json           with events, and without Secrets
//	pods/NAMESPACE/POD/CONTAINER.log
//	machines/MACHINE/           cloud-init's log, journals, Pods' logs, disk, memory and routes
//	machines/MACHINE/pods/      more of the logs of etcd and the rest of the control plane
//
// It keeps the last 256 KiB of a log, and 8 MiB in each of these directories. What
// it cannot get is listed in the Report and is no error; it fails only if w does,
// or ctx ends.
//
// User data, files of an OperatingSystemConfig, extensions' state and Pods'
// environment are left out. Wherever they are quoted, the values of the
// namespace's Secrets, of the cloud's credentials and of the Secrets synced to a
// machine are hidden, if they have at least six bytes, and so is whatever looks
// like a key, a token or a password. If the Secrets may not be read, only the
// summary is written, in which only such look-alikes are hidden. Names and addresses stay.
func Archive(ctx context.Context, w io.Writer, o Options) (Report, error) {
	if o.Namespace == "" && o.Bootstrap.Worker != nil {
		o.Namespace = o.Bootstrap.Worker.Namespace
	}
	if o.Timeout < 0 || o.Bootstrap.Client != nil && o.Namespace == "" {
		return Report{}, errs.GoOrTool("diagnose.Options: a Client needs a Namespace, and Timeout must not be negative", "--timeout is negative")
	}
	c := &collector{Options: o, secrets: newSecrets(o.Namespace), files: map[string]string{}, used: map[string]int{}, inits: map[string]sshtarget.JobStatus{}}
	for _, value := range o.Secrets {
		c.secrets.add(value)
	}
	c.gather(ctx, cmp.Or(o.Timeout, 10*time.Minute))
	if ctx.Err() != nil {
		return Report{}, errs.FromContext(ctx)
	}
	c.hideSecrets()
	report := c.report()
	return report, c.write(w, report)
}

// collector holds everything in memory, because the last machine may reveal a
// secret that the first log quotes.
type collector struct {
	Options
	status        *Status
	statusErr     error
	loginErr      error
	healthOptions health.Options

	mu      sync.Mutex
	secrets *secrets
	files   map[string]string
	used    map[string]int                 // bytes, by top directory
	inits   map[string]sshtarget.JobStatus // by machine, where init was started
	views   []health.Report                // of the new cluster, one from each machine
	missing []string
}

func (c *collector) gather(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if c.Bootstrap.Client != nil {
		ctx, cancel := context.WithTimeout(ctx, timeout/2)
		defer cancel()
		flow.Status(ctx, "reading the bootstrap cluster")
		status, err := readStatus(ctx, c.Bootstrap.Client, c.Namespace, c.Bootstrap.Pools)
		if err == nil {
			c.status = &status
		}
		c.statusErr = err
		if err := c.learnClusterSecrets(ctx); err != nil {
			c.miss("all objects and logs, since the Secrets that they may quote are unknown", err)
			return
		}
		c.gatherObjects(ctx)
		c.gatherPodLogs(ctx)
	}
	c.gatherMachines(ctx)
}

// miss lists a failure. It ignores nil.
func (c *collector) miss(what string, err error) {
	if err == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.missing = append(c.missing, what+": "+err.Error())
}

func (c *collector) keep(name, content string) {
	directory, _, _ := strings.Cut(name, "/")
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.used[directory]+len(content) > maxDirectory {
		c.missing = append(c.missing, fmt.Sprintf("%s: %s/ has reached its limit of %d MiB", name, directory, maxDirectory>>20))
	} else if content != "" {
		c.files[name] = content
		c.used[directory] += len(content)
	}
}

// keepLog keeps the end of what read writes, also if it then fails.
func (c *collector) keepLog(ctx context.Context, name string, read func(context.Context, io.Writer) error) {
	ctx, cancel := context.WithTimeout(ctx, itemTimeout)
	defer cancel()
	log := newLog()
	c.miss(name, read(ctx, log))
	c.keep(name, joinPartialLines(wholeLines(log)))
}

func (c *collector) hideSecrets() {
	for name, content := range c.files {
		c.files[name] = safetext.Text(content) // first, since a colour can split a secret
		c.secrets.recognise(c.files[name])
	}
	if c.status != nil {
		c.status.clean(c.secrets)
	}
	for name, content := range c.files {
		c.files[name] = c.secrets.hide(content)
	}
}

// line makes an error's text fit for the summary.
func (c *collector) line(text string) string {
	text = safetext.Text(text)
	c.secrets.recognise(text)
	return fmt.Sprintf("%.1000s", safetext.Line(c.secrets.hide(text)))
}

func (c *collector) report() Report {
	r := Report{Status: c.status, Health: c.clusterHealth(), Missing: []string{}}
	slices.Sort(c.missing)
	for _, text := range c.missing {
		r.Missing = append(r.Missing, c.line(text))
	}
	// We go by the job on the machine. The record may be out of date, since only a
	// running handover updates it.
	for _, machine := range slices.Sorted(maps.Keys(c.inits)) {
		job := c.inits[machine]
		if job.State == sshtarget.JobExited && job.Code == 0 {
			continue
		}
		// Programs give their reason on standard error, so that comes last.
		r.InitOutput = append(lastLines(c.files["init/"+machine+".stdout"], 5), lastLines(c.files["init/"+machine+".stderr"], 15)...)
		switch job.State {
		case sshtarget.JobRunning:
			r.Cause = "Init is still running on " + machine
		case sshtarget.JobLost:
			r.Cause = "Init was killed on " + machine + ", or the machine restarted"
		default:
			r.Cause = fmt.Sprintf("Init has failed on %s with exit status %d", machine, job.Code)
		}
		if len(r.InitOutput) > 0 {
			r.Cause += ". Its last line: " + r.InitOutput[len(r.InitOutput)-1]
		}
		return r
	}
	server, broken := brokenAPIServer(r.Health)
	switch s := c.status; {
	case broken:
		r.Cause, r.Findings = c.explainAPIServer(server)
	case c.statusErr != nil:
		r.Cause = c.line("The bootstrap cluster cannot be read: " + c.statusErr.Error())
	case s != nil && len(s.Problems) > 0:
		r.Cause = s.Problems[0]
	case s != nil && s.Init != handover.InitSucceeded && slices.ContainsFunc(s.Resources, notReady):
		waiting := s.Resources[slices.IndexFunc(s.Resources, notReady)]
		r.Cause = strings.TrimSuffix(fmt.Sprintf("%s %s is not ready (%s): %s", waiting.Kind, waiting.Name, waiting.Phase, waiting.Hint), ": ")
	case c.loginErr != nil:
		r.Cause = c.line("A login has failed: " + c.loginErr.Error())
	case r.Health != nil && !r.Health.Healthy:
		r.Cause = r.Health.Problems[0]
	default:
		r.Cause = "None found: no resource, machine or init reports an error"
	}
	return r
}

func lastLines(text string, n int) []string {
	var lines []string
	for line := range strings.Lines(text) {
		if line := strings.TrimSpace(line); line != "" {
			lines = append(lines, fmt.Sprintf("%.1000s", line))
		}
	}
	return lines[max(0, len(lines)-n):]
}

func (c *collector) write(w io.Writer, r Report) error {
	asJSON, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	names := append([]string{"summary.txt", "summary.json"}, slices.Sorted(maps.Keys(c.files))...)
	c.files["summary.txt"], c.files["summary.json"] = r.String(), string(asJSON)+"\n"
	compressed := gzip.NewWriter(w)
	archive, now := tar.NewWriter(compressed), time.Now()
	for _, name := range names {
		err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(c.files[name])), ModTime: now})
		if err == nil {
			_, err = io.WriteString(archive, c.files[name])
		}
		if err != nil {
			return fmt.Errorf("write the archive: %w", err)
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

// newLog keeps one byte more than maxLog, which shows that it has dropped some.
func newLog() *safetext.Tail { return &safetext.Tail{Limit: maxLog + 1} }

// wholeLines returns the log's text. If its start was cut off, the first line is
// dropped too: it may begin with the rest of a secret, which we would not recognise.
func wholeLines(log *safetext.Tail) string {
	text := string(log.Bytes())
	if len(text) <= maxLog {
		return text
	}
	_, rest, _ := strings.Cut(text, "\n")
	return "[earlier lines are left out]\n" + rest
}
