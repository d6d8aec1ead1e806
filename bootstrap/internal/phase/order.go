// Package phase holds the order of a whole run, from a Shoot's directory to a
// working cluster. This file has the order, and nothing else decides it.
//
// The packages bootstrap, handover and shoot each say in their phases.go what
// their own phases do. They all work on one Config, which the first task copies
// from the caller's. A later phase adds what it has learnt to that copy, such as
// the SSH key, and only phases that come after it read that field.
package phase

// Check names one part of the preflight.
type Check int

// The checks. See preflight for what each is for.
const (
	CopyConfig Check = iota
	Connect
	Prepare
	ValidHandover
	ValidBootstrap
	LocalFiles
	RightCluster
	NewShoot
	EarlierRuns
)

// preflight lists what the first task of a run does, from top to bottom. The
// first failure ends the run, and nothing has been written by then.
func (r *Run) preflight() []checkRow {
	return []checkRow{
		{CopyConfig, inTurn},     // start afresh from the caller's Config, since a graph may be run again
		{Connect, inTurn},        // shoot: make a client
		{Prepare, inTurn},        // bootstrap: call Config.Prepare
		{ValidHandover, inTurn},  // handover: check the fields, and fill in defaults
		{ValidBootstrap, inTurn}, // bootstrap: the same
		{LocalFiles, inTurn},     // handover: the manifests, the init program and the kubeconfig file

		{RightCluster, r.askCluster}, // Gardener does not manage it, it has no other Worker, and we can read our kinds
		{NewShoot, inTurn},           // handover: DNS does not know the API server's name yet
		{EarlierRuns, withRetries},   // handover: the Config fits what is deployed, and init would replace no machine
	}
}

// ID names a phase, which is usually one task.
type ID int

// The phases, in the order of the table.
const (
	Preflight ID = iota
	CRDs
	Namespace
	ClusterCA
	ChartCRDs
	CAs
	KindsServed
	Companions
	ResourceManager
	SystemResources
	Extensions
	NetworkPolicies
	UserData
	Infrastructure
	MachineController
	Worker
	WorkerReady
	Machines
	OneMachine
	Bastion
	BastionLogin
	Logins
	Choose
	CheckLogin
	DNSRecord
	Manifests
	BeforeInit
	CheckMachine
	ScaleDown
	Migrate
	ShootState
	Init
	Kubeconfig
	CheckCluster
)

// table lists every phase with those that it waits for. A phase for which no
// package has set a task is left out. Whatever waits for it then waits for what
// it would have waited for.
func table() []row {
	return []row{
		{Preflight, nil},

		// shoot turns an empty cluster into a bootstrap cluster. Without shoot, only
		// Companions and Infrastructure of this group run.
		{CRDs, after(Preflight)},
		{Namespace, after(Preflight)},
		{ClusterCA, after(Namespace)},
		// gardener-resource-manager needs neither of the next two, so they are done while it starts.
		{ChartCRDs, after(CRDs)},
		{CAs, after(ClusterCA, CRDs)},
		{KindsServed, after(CRDs)}, // the checks that had to wait for the CRDs
		{Companions, after(KindsServed, CAs)},
		{ResourceManager, after(CRDs, ClusterCA)},
		{SystemResources, after(ResourceManager)},
		{Extensions, after(ResourceManager, ChartCRDs)}, // its tasks run side by side
		{NetworkPolicies, after(Companions, SystemResources, Extensions)},
		{UserData, after(NetworkPolicies)},
		{Infrastructure, after(NetworkPolicies)},
		// The provider's webhook adds a container to machine-controller-manager. Once
		// the provider has reconciled something, that webhook is sure to be registered.
		{MachineController, after(Infrastructure)},

		// bootstrap makes the machines and logs in to them.
		{Worker, after(UserData, MachineController)},
		{WorkerReady, after(Worker)},
		{Machines, after(WorkerReady)},
		// AttachOne has this in place of Machines. It comes before the Bastion, so
		// that a wrong choice does not cost the minutes that a Bastion takes.
		{OneMachine, after(Worker)},
		{Bastion, after(Worker, OneMachine)}, // most bastion controllers read the Worker, which need not be ready
		{BastionLogin, after(Bastion)},
		{Logins, after(Machines, BastionLogin)},

		// handover gets one machine ready for init.
		{Choose, after(Logins)},
		{CheckLogin, after(Choose)},
		{DNSRecord, after(CheckLogin)},
		{Manifests, after(CheckLogin)},
		{BeforeInit, after(DNSRecord, Manifests)}, // its tasks run one after the other
		{CheckMachine, after(BeforeInit)},

		// Only when all of that has worked does the bootstrap cluster give the
		// machines up. Nothing but a tear-down takes that back.
		{ScaleDown, after(CheckMachine)},
		{Migrate, after(ScaleDown)},
		{ShootState, after(Migrate)},
		{Init, after(ShootState)},
		{Kubeconfig, after(Init)},
		{CheckCluster, after(Kubeconfig)}, // whoever has to mend the cluster needs the kubeconfig
	}
}
