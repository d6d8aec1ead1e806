package handover

import "github.com/gardenboot/gardenboot/internal/errs"

// Settings that several errors name: as a field for a Go caller, and as a flag for the tool.

func beforeInitField() error { return errs.GoOrTool("Init.Before", "--before-init") }

func binaryField() error { return errs.GoOrTool("Init.Binary", "--init-binary") }
