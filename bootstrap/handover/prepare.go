package handover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	shootStateFile = "shootstate.yaml"
	// initStateFile is where gardenadm init keeps its secrets for a retry.
	initStateFile = "bootstrap-shootstate.yaml"
)

// PrepareMachine does what can be done on the chosen machine before the
// migration: it mirrors [Config.Manifests], uploads [Init.Binary], runs
// [Init.Before], and makes the checks of [Init.SkipChecks]. It notes its success
// in the cluster, so that SyncManifests and Init do not repeat the work. Once init
// has started it does nothing, except before a retry.
func (s *Steps) PrepareMachine(ctx context.Context, conn *bootstrap.Connector) error {
	var phases phase.Run
	s.bindPreparation(&phases, conn)
	for _, task := range phases.Tasks() {
		if err := task.Run(ctx); err != nil {
			return fmt.Errorf("%s: %w", task.Name, err)
		}
	}
	return s.beforeInit(ctx, conn, Task{Run: func(ctx context.Context, _ *sshtarget.Conn) error { return s.recordPrepared(ctx) }})
}

// SyncManifests mirrors [Config.Manifests] to the chosen machine, unless
// [Steps.PrepareMachine] has just mirrored the same ones. Unless migration is
// skipped, it adds [Steps.ShootState] as shootstate.yaml, and tells gardenadm the
// Shoot's UID. Once init has started it changes nothing, except before a retry.
func (s *Steps) SyncManifests(ctx context.Context, conn *bootstrap.Connector) error {
	return s.beforeInit(ctx, conn, Task{Run: func(ctx context.Context, root *sshtarget.Conn) error {
		prepared, err := s.prepared(ctx)
		if err == nil && prepared {
			// Mirroring again would delete the manifests that Init.Before has added.
			err = s.checkDeployed(ctx)
		} else if err == nil {
			err = s.syncManifests(ctx, root)
		}
		if err != nil || s.config.SkipMigration {
			return err
		}
		return s.writeShootState(ctx, root)
	}})
}

func (s *Steps) syncManifests(ctx context.Context, root *sshtarget.Conn) error {
	if err := s.checkDeployed(ctx); err != nil || s.config.Manifests == nil {
		return err
	}
	report, err := root.Sync(ctx, s.config.Manifests, ManifestsDir, sshtarget.SyncOptions{
		Delete: true,
		Filter: func(name string, _ fs.DirEntry) bool {
			return !strings.HasPrefix(path.Base(name), ".") && name != initStateFile && (name != shootStateFile || s.config.SkipMigration)
		},
	})
	if err == nil {
		flow.Status(ctx, fmt.Sprintf("%d files written, %d unchanged, %d deleted", report.Written, report.Unchanged, report.Deleted))
	}
	return err
}

func (s *Steps) writeShootState(ctx context.Context, root *sshtarget.Conn) error {
	data, err := s.shootStateYAML(ctx)
	if err != nil {
		return err
	}
	if err := s.writeShootUID(ctx, root); err != nil {
		return err
	}
	return root.WriteFile(ctx, path.Join(ManifestsDir, shootStateFile), bytes.NewReader(data), 0o600)
}

func (s *Steps) shootStateYAML(ctx context.Context) ([]byte, error) {
	state, err := s.ShootState(ctx)
	if err != nil {
		return nil, err
	}
	data, err := yaml.Marshal(state)
	if err != nil {
		return nil, errors.New("the ShootState cannot be written as YAML") // the cause may quote it
	}
	return data, nil
}

// installTasks returns the upload of [Init.Binary], if that is set, followed by
// [Init.Before].
func (c Config) installTasks() []Task {
	if c.Init.Binary == "" {
		return c.Init.Before
	}
	upload := Task{Name: "Upload the init program", Run: func(ctx context.Context, root *sshtarget.Conn) error {
		file, err := os.Open(c.Init.Binary)
		if err != nil {
			return err
		}
		defer file.Close()
		return root.WriteFile(ctx, c.Init.Program(), file, 0o755)
	}}
	return append([]Task{upload}, c.Init.Before...)
}

// beforeInit runs task on the chosen machine, but only if init is still to be
// started, for the first time or as a retry.
func (s *Steps) beforeInit(ctx context.Context, conn *bootstrap.Connector, task Task) error {
	a, err := s.inspect(ctx, conn)
	if err != nil {
		return err
	}
	defer a.root.Close()
	if !a.due(s.config.Init) {
		flow.Status(ctx, "left out: init has already started")
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(task.Timeout, s.config.Timeout))
	defer cancel()
	flow.Status(ctx, "running on "+a.record.Machine)
	return task.Run(ctx, a.root)
}
