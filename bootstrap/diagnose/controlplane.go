package diagnose

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/internal/errs"
)

// This file finds out why the new cluster does not work. It goes by files on the
// machines, since there may be no API server to ask.

// servicesFile takes the output of servicesScript, which prints lines such as
// "kubelet: active" for the units that exist, and the static pods' manifests.
const (
	servicesFile   = "services.txt"
	servicesScript = `for unit in containerd kubelet; do
	if systemctl cat "$unit" >/dev/null 2>&1; then echo "$unit: $(systemctl is-active "$unit")"; fi
done
cd /etc/kubernetes/manifests 2>/dev/null || exit 0
echo manifests: *`
)

// componentLogsScript prints the latest logs of the pods of the component $1, oldest
// first. After a restart, it is the last log but one that shows the cause.
const componentLogsScript = `cd /var/log/pods 2>/dev/null || exit 0
ls -tr kube-system_"$1"-*/*/*.log 2>/dev/null | grep -v _etcd-druid- | tail -n 6 | while read -r f; do printf '==> %s <==\n' "$f" && tail -n 400 "$f"; done`

// controlPlaneCommands returns what is run on each machine, by the file that takes its output.
func controlPlaneCommands() map[string][]string {
	commands := map[string][]string{servicesFile: {"sh", "-c", servicesScript}}
	for _, component := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		commands["pods/"+component+".log"] = []string{"sh", "-c", componentLogsScript, "sh", component}
	}
	return commands
}

// partialLine matches a record that the container runtime has cut from a long line,
// and the start of the next record, which continues it.
var partialLine = regexp.MustCompile(`(?m)^(\S+ std(?:out|err)) P (.*)\n\S+ std(?:out|err) ([PF]) `)

// recordStart matches what the container runtime puts before each line of a log.
var recordStart = regexp.MustCompile(`^\S+ std(?:out|err) [PF] `)

// joinPartialLines undoes the cuts of partialLine, which could split a secret that we have to hide.
func joinPartialLines(log string) string {
	for partialLine.MatchString(log) {
		log = partialLine.ReplaceAllString(log, "$1 $3 $2")
	}
	return log
}

// clusterHealth joins what the machines have said. It returns nil unless there
// should be a cluster: init has succeeded, or a machine has an admin kubeconfig.
func (c *collector) clusterHealth() *health.Report {
	hasKubeconfig := func(r health.Report) bool { return r.Machines[0].APIServer != health.None }
	succeeded := c.status != nil && c.status.Init == handover.InitSucceeded
	if len(c.views) == 0 || !succeeded && !slices.ContainsFunc(c.views, hasKubeconfig) {
		return nil
	}
	views := slices.Clone(c.views)
	for _, err := range errs.Split[*bootstrap.MachineError](c.loginErr) {
		if failed, ok := errors.AsType[*bootstrap.MachineError](err); ok {
			views = append(views, health.LoginFailed(failed))
		}
	}
	r := health.Join(c.healthOptions, views...)
	hide := func(texts ...*string) {
		for _, text := range texts {
			*text = c.line(*text)
		}
	}
	for i := range r.Problems {
		hide(&r.Problems[i])
	}
	for i := range r.Machines {
		hide(&r.Machines[i].Error)
	}
	for i := range r.Nodes {
		hide(&r.Nodes[i].Name, &r.Nodes[i].Reason)
	}
	for i := range r.Pods {
		hide(&r.Pods[i].Name, &r.Pods[i].Node, &r.Pods[i].Reason)
	}
	return &r
}

// brokenAPIServer returns the first machine whose API server is down or not ready.
func brokenAPIServer(r *health.Report) (health.Machine, bool) {
	if r != nil {
		for _, m := range r.Machines {
			if m.APIServer == health.Down || m.APIServer == health.NotReady {
				return m, true
			}
		}
	}
	return health.Machine{}, false
}

// explainAPIServer returns the cause of m's broken API server, and what m shows of it.
// The files must have had their secrets hidden.
func (c *collector) explainAPIServer(m health.Machine) (cause string, findings []string) {
	file := func(name string) string { return c.files["machines/"+m.Name+"/"+name] }
	logEnd := func(whose, name string) {
		lines := slices.DeleteFunc(lastLines(file(name), 10), func(line string) bool {
			return strings.HasPrefix(line, "==> ") || strings.HasPrefix(line, "-- ") // a heading of ours, or of journalctl
		})
		if len(lines) > 0 {
			findings = append(findings, "The log of "+whose+" ends with: "+recordStart.ReplaceAllString(lines[len(lines)-1], ""))
		}
	}
	for _, line := range lastLines(file(servicesFile), 3) {
		switch name, value, _ := strings.Cut(line, ": "); {
		case (name == "containerd" || name == "kubelet") && value != "active":
			findings = append(findings, "The service "+name+" is "+cmp.Or(value, "not active"))
		case name == "manifests" && !strings.Contains(value, "kube-apiserver"):
			findings = append(findings, "/etc/kubernetes/manifests has no kube-apiserver, so the kubelet does not run one")
		}
	}
	suspects := []string{"kube-apiserver", "etcd"}
	if strings.Contains(m.Error, "etcd") { // the API server runs, and blames etcd
		slices.Reverse(suspects)
	}
	for _, component := range suspects {
		logEnd(component, "pods/"+component+".log")
	}
	logEnd("the kubelet", "kubelet.log")
	logEnd("containerd", "containerd.log")

	cause = m.Problem()
	if len(findings) > 0 {
		cause += ". " + findings[0]
	}
	return cause, findings
}
