package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// ErrUnhealthy says that a cluster lacks something that was expected of it.
var ErrUnhealthy = errors.New("the cluster is not healthy")

// Report is what was seen of a cluster. Each text is one line without control
// characters. Problems, errors and reasons are words for a person, and may change
// between releases.
type Report struct {
	// Healthy says that all that was expected was seen to work.
	Healthy bool `json:"healthy"`
	// Problems says what is wrong, with the likeliest cause first. Empty if Healthy.
	Problems []string `json:"problems"`
	// Machines are ordered by name, as are Nodes and Pods.
	Machines []Machine `json:"machines"`
	// Nodes are empty if no API server has listed them.
	Nodes []Node `json:"nodes"`
	// Pods are the control plane's: the static pods in kube-system.
	Pods []Pod `json:"pods"`
}

// Machine is a machine's login and its API server.
type Machine struct {
	// Name is that of the [bootstrap.Machine].
	Name string `json:"name"`
	// LoggedIn says that the login has worked.
	LoggedIn bool `json:"loggedIn"`
	// APIServer is the state of the API server on this machine.
	APIServer State `json:"apiServer"`
	// Error says why the login, or a question to that server, has failed. Empty: none has.
	Error string `json:"error,omitempty"`

	source *bootstrap.Machine // to find its Node; nil if the login has failed
}

// State is the state of an API server.
type State string

// The states of an API server.
const (
	Ready    State = "ready"     // its /readyz has succeeded
	NotReady State = "not-ready" // its /readyz has failed
	Down     State = "down"      // it does not answer
	Unknown  State = "unknown"   // it was not asked, or could not be
	None     State = "none"      // the machine has no admin kubeconfig, like any worker
)

// Node is a Node of the cluster.
type Node struct {
	// Name is the Node's, which need not be its machine's.
	Name string `json:"name"`
	// Ready is its Ready condition.
	Ready bool `json:"ready"`
	// Reason says why it is not ready.
	Reason string `json:"reason,omitempty"`

	object *corev1.Node // to find its machine
}

// Pod is a pod of the control plane, as its kubelet last reported it.
type Pod struct {
	// Name and Node say which pod it is, and where it runs.
	Name string `json:"name"`
	Node string `json:"node"`
	// Ready is its Ready condition.
	Ready bool `json:"ready"`
	// Restarts is the sum over its containers.
	Restarts int32 `json:"restarts"`
	// Reason says why it is not ready.
	Reason string `json:"reason,omitempty"`
}

// LoginFailed returns the Report of a machine that could not be looked at, for [Join].
func LoginFailed(err *bootstrap.MachineError) Report {
	return Report{Machines: []Machine{{Name: err.Machine, APIServer: Unknown, Error: line(errs.ForTool(err.Err))}}}
}

// Join makes one Report of those that [Look] has returned for the machines of a
// cluster. The Nodes and Pods are those of the last one that could list them.
func Join(o Options, reports ...Report) Report {
	all := Report{Machines: []Machine{}, Nodes: []Node{}, Pods: []Pod{}}
	for _, r := range reports {
		all.Machines = append(all.Machines, r.Machines...)
		if slices.ContainsFunc(r.Machines, Machine.answeredAll) {
			all.Nodes, all.Pods = append([]Node{}, r.Nodes...), append([]Pod{}, r.Pods...)
		}
	}
	slices.SortFunc(all.Machines, func(a, b Machine) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(all.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(all.Pods, func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })
	o = o.withDefaults()
	all.Problems = append(all.machineProblems(o), all.clusterProblems(o.Expect)...)
	all.Healthy = len(all.Problems) == 0
	return all
}

// Problem returns m's line among the [Report.Problems], or "" if it has none.
func (m Machine) Problem() string {
	switch server := "The API server on " + m.Name; {
	case !m.LoggedIn:
		return "The login to " + m.Name + " has failed: " + m.Error
	case m.APIServer == Down:
		return server + " does not answer: " + m.Error
	case m.APIServer == NotReady:
		return server + " is not ready: " + m.Error
	case m.Error != "":
		return server + " cannot be asked: " + m.Error
	}
	return ""
}

func (m Machine) answeredAll() bool { return m.APIServer == Ready && m.Error == "" }

// machineProblems puts the API servers first, since little else works without them.
func (r Report) machineProblems(o Options) []string {
	servers, logins := []string{}, []string{}
	for _, m := range r.Machines {
		if problem := m.Problem(); !m.LoggedIn {
			logins = append(logins, problem)
		} else if problem != "" {
			servers = append(servers, problem)
		}
	}
	switch {
	case len(r.Machines) == 0:
		return []string{"No machine was looked at"}
	case !slices.ContainsFunc(r.Machines, func(m Machine) bool { return m.APIServer != None }):
		return []string{"No machine has " + o.Kubeconfig + ", which init writes"}
	}
	return append(servers, logins...)
}

func (r Report) clusterProblems(expect Expect) (problems []string) {
	switch {
	case expect == ExpectAPIServer, !slices.ContainsFunc(r.Machines, Machine.answeredAll):
		return nil
	case len(r.Nodes) == 0:
		return []string{"No Node has registered"}
	case expect == ExpectNode, expect == ExpectReadyNode && slices.ContainsFunc(r.Nodes, func(n Node) bool { return n.Ready }):
		return nil
	}
	for _, n := range r.Nodes {
		if !n.Ready {
			problems = append(problems, "Node "+n.Name+" is not ready: "+n.Reason)
		}
	}
	for _, p := range r.Pods {
		if !p.Ready {
			problems = append(problems, "Pod "+p.Name+" is not ready: "+p.Reason)
		}
	}
	var machines []bootstrap.Machine
	for _, m := range r.Machines {
		if m.source != nil {
			machines = append(machines, *m.source)
		}
	}
	return append(problems, notJoined(machines, r.Nodes)...)
}

// Err returns nil if the cluster is healthy, and otherwise [ErrUnhealthy] with the
// first problems.
func (r Report) Err() error {
	if r.Healthy {
		return nil
	}
	const most = 10
	lines := slices.Clone(r.Problems[:min(most, len(r.Problems))])
	if more := len(r.Problems) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%w:\n  %s", ErrUnhealthy, strings.Join(lines, "\n  "))
}

// String returns the report as tables for a terminal.
func (r Report) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	yesNo := map[bool]string{true: "yes", false: "no"}
	fmt.Fprintln(w, "MACHINE\tLOGIN\tAPI SERVER")
	for _, m := range r.Machines {
		fmt.Fprintf(w, "%s\t%s\t%s\n", m.Name, yesNo[m.LoggedIn], m.APIServer)
	}
	if len(r.Nodes) > 0 {
		fmt.Fprintln(w, "\nNODE\tREADY")
	}
	for _, n := range r.Nodes {
		fmt.Fprintf(w, "%s\t%s\n", n.Name, yesNo[n.Ready])
	}
	if len(r.Pods) > 0 {
		fmt.Fprintln(w, "\nPOD\tREADY\tRESTARTS")
	}
	for _, p := range r.Pods {
		fmt.Fprintf(w, "%s\t%s\t%d\n", p.Name, yesNo[p.Ready], p.Restarts)
	}
	fmt.Fprintf(w, "\nHealthy:\t%s\n", yesNo[r.Healthy])
	for _, problem := range r.Problems {
		fmt.Fprintf(w, "Problem:\t%s\n", problem)
	}
	_ = w.Flush() // a strings.Builder never fails
	return text.String()
}

// line makes text from a machine or a cluster fit for a Report. It cuts only between
// words, since a filter for secrets would not recognise half of one.
func line(text string) string {
	const longest = 600
	text = strings.Join(strings.Fields(safetext.Line(safetext.Text(text))), " ")
	if len(text) > longest {
		return text[:strings.LastIndexByte(text[:longest], ' ')+1] + "..."
	}
	return text
}
