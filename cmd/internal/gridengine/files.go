package gridengine

import (
	"os"
	"path/filepath"
)

// The files that setup keeps in the cell's common directory.
const (
	SensorLauncher = "gpusensor/sensor"
	PrologLauncher = "gpusensor/prolog"
	SetupRecord    = "gpusensor/setup.json"
)

// Assigns reports whether setup has installed the prolog in the cell with this common directory.
func Assigns(common string) bool {
	_, err := os.Stat(filepath.Join(common, PrologLauncher))
	return common != "" && err == nil
}
