package sge

import (
	"os"
	"path/filepath"
	"regexp"
)

// The files that setup keeps in the cell's common directory.
const (
	SensorLauncher = "gpusensor/sensor"
	// ShepherdLauncher is named so that execd, after a restart, takes it for a shepherd. One that
	// leads on to a site's own shepherd_cmd has a suffix.
	ShepherdLauncher = "gpusensor/sge_shepherd"
	PrologLauncher   = "gpusensor/prolog" // what version 0.1 assigned through; setup only removes it
	JSVLauncher      = "gpusensor/jsv"
	ManageLauncher   = "gpusensor/manage"
	PassFile         = "gpusensor/manage.json" // from the last pass of manage
	CopyFile         = "gpusensor/cell.json"
	UndoLogFile      = "gpusensor/setup.json"
)

var shepherdName = regexp.MustCompile(`^sge_shepherd(-[0-9a-f]+)?$`)

// Shepherds returns the base names of the shepherd's launchers that this host can run.
func Shepherds(common string) (names []string) {
	if common == "" {
		return nil
	}
	files, _ := os.ReadDir(filepath.Join(common, filepath.Dir(ShepherdLauncher)))
	for _, f := range files {
		if info, err := f.Info(); err == nil && shepherdName.MatchString(f.Name()) && info.Mode()&0o555 == 0o555 {
			names = append(names, f.Name())
		}
	}
	return names
}

// SpoolsAsText reports whether the cell with this common directory has classic spooling.
func SpoolsAsText(common string) bool {
	return common != "" && bootstrap(common).Get("spooling_method") == "classic"
}

// BinaryPath returns where the cell keeps its programs.
func BinaryPath(common string) string { return bootstrap(common).Get("binary_path") }

func bootstrap(common string) Object {
	text, _ := os.ReadFile(filepath.Join(common, "bootstrap")) // without it no command of the cell works either
	return ParseObject(string(text))
}

// Verifies reports whether setup has installed the JSV there.
func Verifies(common string) bool {
	_, err := os.Stat(filepath.Join(common, JSVLauncher))
	return err == nil
}

// Assigns reports whether setup has installed assignment in the cell with this common directory.
func Assigns(common string) bool { return len(Shepherds(common)) > 0 }
