package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

const orTearDown = "To remove everything instead: gardenboot down --all"

// judge fills in Problems and Next.
func (s *Status) judge() {
	s.Problems = []string{}
	problem := func(format string, args ...any) { s.Problems = append(s.Problems, fmt.Sprintf(format, args...)) }
	if s.Init == handover.InitFailed {
		problem("Init has failed on %s", s.InitMachine)
	}
	if workers := s.count("Worker"); workers > 1 {
		problem("The namespace has %d Workers, which delete each other's machines: remove all but one", workers)
	}
	// Machines come first, since a Worker's error mostly repeats theirs.
	for _, m := range slices.Concat(s.UnusableMachines, s.Machines) {
		switch phase := machinev1alpha1.MachinePhase(m.Phase); {
		case m.LastError != "":
			problem("Machine %s (%s): %s", m.Name, m.Phase, m.LastError)
		case phase == machinev1alpha1.MachineTerminating, phase == machinev1alpha1.MachineFailed, phase == machinev1alpha1.MachineCrashLoopBackOff:
			problem("Machine %s is %s", m.Name, m.Phase)
		}
	}
	for _, r := range s.Resources {
		if r.LastError != "" {
			problem("%s %s (%s): %s", r.Kind, r.Name, r.Phase, r.LastError)
		}
	}
	s.Next = s.nextStep()
	for _, b := range s.Bastions {
		if b.Irreplaceable && s.Init == handover.InitSucceeded {
			s.Next += ". The Bastion costs money, but no other can be made. When you no longer need it: gardenboot bastions remove " + b.Name
		}
	}
}

func notReady(r Resource) bool { return !r.Ready }

func (s *Status) count(kind string) int {
	return len(slices.DeleteFunc(slices.Clone(s.Resources), func(r Resource) bool { return r.Kind != kind }))
}

func (s *Status) nextStep() string {
	waiting := slices.IndexFunc(s.Resources, notReady)
	switch {
	case slices.ContainsFunc(s.Resources, func(r Resource) bool { return r.Phase == "being deleted" && r.Kind != "Bastion" }):
		return "A deletion is under way. If it was interrupted, finish it with: gardenboot down --all"
	case s.Init == handover.InitSucceeded && s.count("Secret") > 0:
		return "Init has succeeded. To see whether the cluster works: gardenboot health. Before you delete the bootstrap cluster: gardenboot export DIR"
	case s.Init == handover.InitSucceeded:
		return "Init has succeeded. Run gardenboot up again to fetch the kubeconfig"
	case s.Init == handover.InitFailed:
		return "Remove the cause, which gardenboot diagnose shows, and run gardenboot up --retry-init. " + orTearDown
	case s.Init == handover.InitStarted:
		return "Init was running when it was last seen. Run gardenboot up again to follow it"
	case len(s.Problems) > 0:
		return "Remove the cause and run gardenboot up again; gardenboot diagnose gathers the logs. " + orTearDown
	case waiting >= 0:
		r := s.Resources[waiting]
		return fmt.Sprintf("Wait for %s %s (%s). If it stays so: %s", r.Kind, r.Name, r.Phase, cmp.Or(r.Hint, "gardenboot diagnose"))
	case s.Worker == "" && s.count("Infrastructure") == 0:
		return "Nothing is deployed in this namespace. Run gardenboot up, or choose another namespace"
	}
	return "Unless gardenboot up is running, run it again to go on. " + orTearDown
}

// String returns the status as tables for a terminal.
func (s Status) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	if s.Worker == "" {
		fmt.Fprintf(w, "Worker:\tnone in %s\n", s.Namespace)
	} else {
		fmt.Fprintf(w, "Worker:\t%s/%s: %s\n", s.Namespace, s.Worker, s.Phase)
		fmt.Fprintf(w, "Migrated:\t%s\n", map[bool]string{true: "yes", false: "no"}[s.Migrated])
	}
	for _, b := range s.Bastions {
		fmt.Fprintf(w, "Bastion:\t%s at %s: %s\n", b.Name, cmp.Or(b.Host, "no address"), b.Phase)
	}
	if s.InitMachine != "" {
		fmt.Fprintf(w, "Init:\t%s on %s\n", s.Init, s.InitMachine)
	}
	fmt.Fprintln(w, "\nKIND\tNAME\tPHASE")
	for _, r := range s.Resources {
		fmt.Fprintf(w, "%s\t%s\t%s\n", r.Kind, r.Name, r.Phase)
	}
	fmt.Fprintln(w, "\nMACHINE\tPOOL\tZONE\tADDRESSES\tPHASE")
	for _, m := range slices.Concat(s.Machines, s.UnusableMachines) {
		var addresses []string
		for _, a := range m.Addresses {
			if !slices.Contains(addresses, a.Address) { // a name often stands under two types
				addresses = append(addresses, a.Address)
			}
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", m.Name, cmp.Or(m.Pool, "-"), cmp.Or(m.Zone, "-"), cmp.Or(strings.Join(addresses, ", "), "-"), m.Phase)
	}
	fmt.Fprintln(w)
	for _, unread := range s.Unread {
		fmt.Fprintf(w, "Not read:\t%s\n", unread)
	}
	for _, problem := range s.Problems {
		fmt.Fprintf(w, "Problem:\t%s\n", problem)
	}
	fmt.Fprintf(w, "Next:\t%s\n", s.Next)
	_ = w.Flush() // a strings.Builder never fails
	return text.String()
}
