package gardenlet

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
)

// Outcome says what [Deploy] did. It is empty with an error.
type Outcome string

const (
	// Created means that there was no gardenlet, and now there is one.
	Created Outcome = "created"
	// Completed means that an earlier Deploy had made a gardenlet that has no
	// certificate yet. This Deploy has updated it to match the Config, and made
	// sure that its token is valid.
	Completed Outcome = "completed"
	// LeftAlone means that a gardenlet exists and nothing was written. Either it
	// has its certificate already, or someone else deployed it or changed its
	// image.
	LeftAlone Outcome = "left alone"
)

// placeholderToken is used to try the chart before a real token is made. It is
// no secret, so errors may quote it.
const placeholderToken = "000000.0000000000000000"

// Deploy deploys the gardenlet unless the target cluster has one; see [Outcome].
// It does not wait for a pod: [Wait] does.
//
// Deploy is safe to repeat after a failure or a kill at any point, and removes
// nothing when it fails. A token with less than an hour left is replaced, which
// also restarts the pods. Nothing is written if the error is [ErrInvalidConfig]
// or [ErrWrongTarget], or if the chart cannot be rendered. An API server that is
// out of reach is tried again until [Config.Timeout].
func Deploy(ctx context.Context, c Config) (Outcome, error) {
	r, err := newRequest(c)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout())
	defer cancel()
	garden, err := connect(ctx, errs.GoOrTool("Garden:", "--garden-kubeconfig:"), c.Garden)
	if err != nil {
		return "", err
	}
	defer garden.close()
	target, err := connect(ctx, errs.GoOrTool("Target:", "the new cluster's kubeconfig:"), c.Target)
	if err != nil {
		return "", err
	}
	defer target.close()
	return r.deploy(ctx, garden, target)
}

func (r *request) deploy(ctx context.Context, garden, target *cluster) (Outcome, error) {
	outcome, err := r.converge(quiet(ctx), garden, target)
	if err != nil {
		return "", fmt.Errorf("deploy the gardenlet %s: %w", r.gardenlet.Name, err)
	}
	flow.Status(ctx, string(outcome))
	logr.FromContextOrDiscard(ctx).Info("Gardenlet is deployed", "name", r.gardenlet.Name, "outcome", string(outcome))
	return outcome, nil
}

func (r *request) converge(ctx context.Context, garden, target *cluster) (Outcome, error) {
	var f findings
	if err := await.Retry(ctx, func(ctx context.Context) (err error) {
		f, err = r.inspectTarget(ctx, target)
		return err
	}); err != nil {
		return "", fmt.Errorf("in the target cluster: %w", err)
	}
	if f.settled() {
		return LeftAlone, nil
	}

	// Try the chart with a placeholder first, so that one that does not render
	// leaves no token behind in the garden cluster.
	var token string
	if !f.certified {
		token = placeholderToken
	}
	objects, err := r.objects(ctx, token, f)
	if err != nil {
		return "", err
	}
	err = await.Retry(ctx, func(ctx context.Context) error { return r.inspectGarden(ctx, garden, f) })
	if err == nil && !f.certified {
		token, err = ensureToken(ctx, garden, client.ObjectKeyFromObject(r.gardenlet))
	}
	if err != nil {
		return "", fmt.Errorf("in the garden cluster: %w", err)
	}
	if !f.certified {
		if objects, err = r.objects(ctx, token, f); err != nil {
			return "", hide(token, err)
		}
	}

	if err := applyAll(ctx, target, r.namespace, objects, token); err != nil {
		return "", fmt.Errorf("in the target cluster: %w", err)
	}
	if f.deployed {
		return Completed, nil
	}
	return Created, nil
}

// AddTo adds a task for [Deploy] and one for [Wait] to g, and returns the ID of
// the second. The first waits for the tasks in after. Both are named after
// c.Gardenlet, so one graph can serve several Seeds. A wrong Config fails the
// first task. Neither has an Undo, since a rerun continues where they stopped.
func AddTo(g *flow.Graph, c Config, after ...flow.ID) flow.ID {
	name := "gardenlet"
	c.Gardenlet = c.Gardenlet.DeepCopy()
	if c.Gardenlet != nil {
		name += " " + c.Gardenlet.Name
	}
	var prepared Config
	deployed := g.Add(flow.Task{Name: "Deploy " + name, After: after, Run: func(ctx context.Context) error {
		prepared = c
		prepared.Gardenlet = c.Gardenlet.DeepCopy()
		if c.Prepare != nil {
			if err := c.Prepare(ctx, &prepared); err != nil {
				return fmt.Errorf("prepare the Config: %w", err)
			}
		}
		_, err := Deploy(ctx, prepared)
		return err
	}})
	return g.Add(flow.Task{Name: "Wait for " + name, After: []flow.ID{deployed}, Run: func(ctx context.Context) error {
		return Wait(ctx, prepared)
	}})
}
