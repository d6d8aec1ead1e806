package runner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

const (
	firstPause   = 10 * time.Second
	longestPause = 10 * time.Minute
	// progressDelay collects a burst of progress into one write of the owner's status.
	progressDelay = time.Second
)

// job is one run for one object, with all its attempts.
type job struct {
	runner     *Runner
	key        client.ObjectKey
	id         string // empty for the clean-up of Forget
	generation int64
	log        logr.Logger
	run        func(context.Context)
	cancel     context.CancelFunc
	ended      chan struct{}

	work                func(context.Context) error // one attempt
	client              *ownersClient               // nil if the request was refused
	observer            func(flow.Event)            // the caller's; may be nil
	stages              []stage
	deleting            bool
	keep, keepOnFailure bool // what the caller's Bastion options say
	secrets             secrets

	mu       sync.Mutex
	progress progress
}

// progress is what a job knows of its run. [Status] is made from it.
type progress struct {
	state State
	// begun is false until we know that the run has not finished before. The owner's
	// conditions are left alone until then, or each restart would rewrite them.
	begun   bool
	reached int          // how many of the stages
	tasks   []flow.Event // the last event of each task that is running
	err     error        // of the last attempt
	leftErr error        // why a Bastion is still there
}

// keepTrying makes attempts until one succeeds or fails for good, and then removes
// the Bastion.
func (j *job) keepTrying(ctx context.Context) {
	ctx = phase.WithObserver(ctx, j.phaseEnded)
	var err error
	retry(ctx, func() bool {
		if err = j.work(ctx); err == nil || ctx.Err() != nil {
			return true
		}
		j.log.Info("The run has failed", "final", IsFinal(err), "cause", j.secrets.describe(err))
		if IsFinal(err) {
			// Say so now. If the cloud has refused us, removing the Bastion may take minutes.
			j.update(0, func(p *progress) { *p = p.endedWith(err, nil) })
			return true
		}
		j.update(0, func(p *progress) { p.begun, p.err = true, err })
		return false
	})
	retry(ctx, func() bool {
		leftErr := j.removeBastions(ctx, err)
		if ctx.Err() == nil {
			j.update(0, func(p *progress) { *p = p.endedWith(err, leftErr) })
		}
		return leftErr == nil
	})
}

func (p progress) endedWith(err, leftErr error) progress {
	if err != nil {
		return progress{state: Failed, begun: true, reached: p.reached, err: err, leftErr: leftErr}
	}
	return progress{state: Done, begun: true, reached: len(stages()), leftErr: leftErr}
}

// retry calls try, with growing pauses, until it returns true or ctx ends.
func retry(ctx context.Context, try func() bool) {
	for pause := firstPause; ctx.Err() == nil && !try(); pause = min(2*pause, longestPause) {
		await.Sleep(ctx, pause)
	}
}

// begin is called before an attempt changes anything. From then on, what an earlier
// run has finished no longer holds.
func (j *job) begin(ctx context.Context) error {
	j.update(0, func(p *progress) { p.begun = true })
	j.client.anchor.Store(nil) // the namespace may have been made anew since the last attempt
	return j.client.claim.setFinished(ctx, "")
}

// removeBastions removes the owner's Bastions when no further attempt will come. That
// includes one that an earlier run has left, which this run may never have got to.
// failure is nil if the run has succeeded.
func (j *job) removeBastions(ctx context.Context, failure error) error {
	succeeded := failure == nil
	if j.client == nil || j.keep || j.keepOnFailure && !succeeded || j.deleting && succeeded {
		return nil
	}
	claim := j.client.claim
	if moved, ok := errors.AsType[*movedError](failure); ok {
		claim.namespace = moved.owned
	}
	var bastions extensionsv1alpha1.BastionList
	if err := await.Retry(ctx, func(ctx context.Context) error {
		return await.List(ctx, j.client, &bastions, client.InNamespace(claim.namespace), client.MatchingLabels{OwnerLabel: claim.uid})
	}); err != nil || len(bastions.Items) == 0 {
		if await.KindMissing(err) {
			return nil
		}
		return err
	}
	// While init runs, and after it has failed, the Bastion may be the only way to the machine.
	record, err := guard.ReadRecord(ctx, j.client, claim.namespace)
	if err != nil || record != nil && !succeeded && initUnfinished(record.Data) {
		return err
	}
	for _, obj := range bastions.Items {
		j.update(progressDelay, func(p *progress) { p.tasks = []flow.Event{{Task: "Remove Bastion"}} })
		err = errors.Join(err, bastion.RemoveIfUnused(ctx, j.client, obj.Namespace, obj.Name))
	}
	return err
}

func initUnfinished(record map[string]string) bool {
	return record[guard.KeyStarting] != "" || record[guard.KeyInit] == guard.Started || record[guard.KeyInit] == guard.Failed
}

// observe follows the tasks, for the message of a run that is under way.
func (j *job) observe(e flow.Event) {
	j.update(progressDelay, func(p *progress) {
		i := slices.IndexFunc(p.tasks, func(running flow.Event) bool { return running.Task == e.Task })
		switch {
		case e.Kind == flow.TaskStarted && i < 0:
			p.tasks = append(p.tasks, e)
		case e.Kind == flow.TaskStatus && i >= 0:
			p.tasks[i] = e
		case e.Kind == flow.TaskEnded && i >= 0:
			p.tasks = slices.Delete(p.tasks, i, i+1)
		}
	})
	if j.observer != nil {
		j.observer(e)
	}
}

// phaseEnded counts the stages only in their order, because the guard of an update
// may log in to a machine before the run has waited for all of them.
func (j *job) phaseEnded(id phase.ID) {
	j.update(progressDelay, func(p *progress) {
		if p.reached < len(j.stages) && j.stages[p.reached].phase == id {
			p.reached++
		}
	})
}

// update changes the progress, and wakes the controller after delay.
func (j *job) update(delay time.Duration, change func(*progress)) {
	j.mu.Lock()
	change(&j.progress)
	j.mu.Unlock()
	j.runner.wake(j.key, delay)
}
