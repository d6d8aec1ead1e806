package runner

import (
	"context"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
)

// Request says whose run it is. As long as the method, the owner's generation and
// the Revision stay the same, a call only reports on the run that the first has
// started, and ignores its other arguments.
type Request struct {
	// Owner is the object that is being reconciled. It is required. Once a run has
	// written to the Worker's namespace, a call with another fails with
	// [ReasonInvalidConfig].
	//
	// All that a run creates gets [OwnerLabel]. It also gets a controller reference to
	// Owner, so that Owns works, if the client's scheme has Owner's kind and Kubernetes
	// allows the reference. A second reference, to the Namespace, keeps the garbage
	// collector from deleting it: only [Runner.Destroy] does that.
	Owner client.Object

	// Revision stands for whatever the Config is made of besides Owner's spec, such
	// as a Secret's resourceVersion. It is stored in a ConfigMap. Change it to run
	// again after a failure, or to check the cluster and reach its machines once
	// more. Empty: only the generation counts.
	Revision string

	// Labels are added to all that a run creates. Nil: only [OwnerLabel].
	Labels map[string]string
}

func (r Request) id(action string) string {
	return fmt.Sprintf("%s/%s/%d/%s", action, r.Owner.GetUID(), r.Owner.GetGeneration(), r.Revision)
}

// Bootstrap does what [bootstrap.Run] does, and then calls work, which may be nil.
// It returns at once, and takes only the logger from ctx.
//
// c needs a Worker, and a Client from client.NewWithWatch. Its Bastion stays
// between attempts and is removed at the end, so set c.Bastion here and not in
// Prepare.
//
// work runs in the background, so it must not touch the owner. It must be safe to
// repeat, and return when its context ends. To fail for good, it returns a
// [flow.Permanent] error.
func (r *Runner) Bootstrap(ctx context.Context, req Request, c bootstrap.Config, work func(context.Context, *bootstrap.Connector) error) Status {
	return r.ensure(ctx, req, "bootstrap", func(j *job) error {
		j.stages = stages()[:2]
		if err := j.adapt(req, &c); err != nil {
			return err
		}
		j.client.claim.onlyMachines = true
		g := flow.New("bootstrap")
		conn, last := bootstrap.AddTo(g, c)
		if work != nil {
			last = g.Add(flow.Task{Name: workTask, After: []flow.ID{last}, Run: func(ctx context.Context) error { return work(ctx, conn) }})
		}
		j.setGraph(g, last, conn)
		return nil
	})
}

// Handover is [Runner.Bootstrap] for [handover.Run]. Once it is done,
// [handover.Kubeconfig] returns the new cluster's kubeconfig.
//
// c.Init.Retry is refused, since each new leader would start a failed init again.
// Set c.Init.RetryID instead.
func (r *Runner) Handover(ctx context.Context, req Request, c handover.Config, work func(context.Context, *handover.Result) error) Status {
	return r.ensure(ctx, req, "handover", func(j *job) error {
		j.stages = stages()
		if err := j.adapt(req, &c.Bootstrap); err != nil {
			return err
		}
		if c.Init.Retry {
			return invalid("Init.Retry: would start a failed init again in every run; set Init.RetryID instead")
		}
		j.secrets.addObjects(c.Companions...)
		j.secrets.addEnv(c.Init.Env)
		g := flow.New("handover")
		result, last := handover.AddTo(g, c)
		if work != nil {
			last = g.Add(flow.Task{Name: workTask, After: []flow.ID{last}, Run: func(ctx context.Context) error { return work(ctx, result) }})
		}
		j.setGraph(g, last, result.Connector)
		return nil
	})
}

// Destroy stops the owner's run, and then does what [handover.Destroy] does. It
// returns at once. When it is [Done], remove the owner's finalizer. o.Confirm may
// be nil. If [Runner.Bootstrap] has made the Worker and no handover has followed,
// o.OnlyMachines is implied.
//
// If namespace does not belong to the owner, Destroy deletes nothing and is done.
// If a cluster runs on the machines, it fails with [ReasonClusterOwnsMachines]
// unless o.Force is set.
func (r *Runner) Destroy(ctx context.Context, req Request, c client.Client, namespace string, o handover.DestroyOptions) Status {
	return r.ensure(ctx, req, "destroy", func(j *job) (err error) {
		j.deleting, j.observer, o.Observer = true, o.Observer, j.observe
		if j.client, err = newOwnersClient(j, req, c, namespace); err != nil {
			return err
		}
		if o.Confirm == nil {
			o.Confirm = func(context.Context, []string) error { return nil }
		}
		o.Companions = slices.Clone(o.Companions)
		for i, obj := range o.Companions {
			if obj != nil {
				o.Companions[i], _ = obj.DeepCopyObject().(client.Object)
			}
		}
		j.secrets.addObjects(o.Companions...)
		j.work = func(ctx context.Context) error {
			found, err := j.client.claim.read(ctx)
			switch {
			case isNotOwner(err), err == nil && !found.ours:
				return nil
			case err != nil:
				return err
			}
			if err := j.begin(ctx); err != nil {
				return err
			}
			o.OnlyMachines = o.OnlyMachines || found.onlyMachines
			if err := handover.Destroy(ctx, j.client, namespace, o); err != nil {
				return err
			}
			return j.client.claim.release(ctx)
		}
		return nil
	})
}

const workTask = "Work on the machines"

// adapt makes c work through the owner's client, and keep its Bastion after a failure.
func (j *job) adapt(req Request, c *bootstrap.Config) (err error) {
	if c.Worker == nil {
		return invalid("Worker: is required, since the state of the run is kept beside it")
	}
	if j.client, err = newOwnersClient(j, req, c.Client, c.Worker.Namespace); err != nil {
		return err
	}
	c.Client, j.observer = j.client, c.Observer
	if c.Bastion != nil {
		options := *c.Bastion
		if options.Namespace != "" && options.Namespace != c.Worker.Namespace {
			return invalid("Bastion.Namespace: must be the Worker's, or the Bastion would not be removed; leave it empty")
		}
		j.keep, j.keepOnFailure = options.Keep, options.KeepOnFailure
		// With the label among its options, a Bastion that we reuse gets it too.
		options.KeepOnFailure, options.Labels = true, labels.Merge(options.Labels, labels.Set{OwnerLabel: j.client.claim.uid})
		c.Bastion = &options
	}
	return nil
}

// setGraph makes it the job's work to run g, unless a run of the same id has finished.
func (j *job) setGraph(g *flow.Graph, last flow.ID, conn *bootstrap.Connector) {
	claim := j.client.claim
	g.Add(flow.Task{Name: "Record the success", After: []flow.ID{last}, Run: func(ctx context.Context) error { return claim.setFinished(ctx, j.id) }})
	j.work = func(ctx context.Context) error {
		if found, err := claim.read(ctx); err != nil || found.finished == j.id {
			return err
		}
		if err := j.begin(ctx); err != nil {
			return err
		}
		if _, err := g.Run(ctx, flow.Options{Observer: j.observe, UndoTimeout: math.MaxInt64}); err != nil {
			return err
		}
		// This only hangs up and lets go of the Bastion. removeBastions deletes it, and
		// copes if this fails.
		_ = conn.Abort(ctx)
		return nil
	}
}
