package diagnose_test

import (
	"context"
	"fmt"
	"os"

	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

// An installer writes an archive when its handover has failed.
func ExampleArchive() {
	var config handover.Config // from handover.Load, with your client
	ctx := context.Background()
	if _, err := handover.Run(ctx, config); err == nil {
		return
	}
	file, err := os.OpenFile("diagnose.tar.gz", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer file.Close()
	report, err := diagnose.Archive(ctx, file, diagnose.Options{Bootstrap: config.Bootstrap})
	fmt.Println(report.Cause, err)
}
