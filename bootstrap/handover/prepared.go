package handover

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"

	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/internal/await"
)

// recordPrepared notes that [Steps.PrepareMachine] has succeeded. The note is in
// the record, because the next step may run in another process. It goes when init
// starts, so that the machine is prepared again before a retry.
func (s *Steps) recordPrepared(ctx context.Context) error {
	digest := s.config.preparationDigest()
	return s.changeRecord(ctx, func(data map[string]string) error {
		data[guard.KeyPrepared] = digest
		return nil
	})
}

// prepared reports whether [Steps.PrepareMachine] has succeeded for the next
// start of init, with the manifests and tasks that the Config has now.
func (s *Steps) prepared(ctx context.Context) (prepared bool, err error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	err = await.Retry(ctx, func(ctx context.Context) error {
		record, err := guard.ReadRecord(ctx, s.client, s.namespace)
		prepared = record != nil && record.Data[guard.KeyPrepared] == s.config.preparationDigest()
		return err
	})
	return prepared, err
}

// preparationDigest covers the manifests, the name of Init.Binary and the names of
// the tasks. It ignores a file that cannot be read, which the mirroring reports.
func (c Config) preparationDigest() string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q\n", c.Init.Binary)
	for _, task := range c.Init.Before {
		fmt.Fprintf(digest, "%q\n", task.Name)
	}
	if c.Manifests != nil {
		_ = fs.WalkDir(c.Manifests, ".", func(name string, _ fs.DirEntry, _ error) error {
			content, _ := fs.ReadFile(c.Manifests, name)
			fmt.Fprintf(digest, "%q %x\n", name, sha256.Sum256(content))
			return nil
		})
	}
	return hex.EncodeToString(digest.Sum(nil))
}
