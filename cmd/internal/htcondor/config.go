package htcondor

import (
	_ "embed"
	"fmt"
	"io"
	"strings"

	"gpusensor/cmd/internal/config"
)

//go:embed gpusensor.conf
var configTemplate string

// WriteConfig prints the HTCondor configuration that runs this binary with these settings.
func WriteConfig(w io.Writer, binary string, s config.Settings) error {
	for _, path := range []string{binary, s.Path, s.RunDir} {
		if strings.ContainsAny(path, " \t\r\n\"'$\\#") {
			return fmt.Errorf("the path %q cannot be written into HTCondor's configuration", path)
		}
	}
	flags := ""
	if s.Path != "" {
		flags = " --config " + s.Path
	}
	_, err := strings.NewReplacer("@BINARY@", binary, "@FLAGS@", flags, "@RUN_DIR@", s.RunDir,
		"@OFFLINE_FILE@", s.Run().Join(offlineFile), "@OFFLINE_MACRO@", offlineMacro, "@READY@", readyAttribute,
	).WriteString(w, configTemplate)
	return err
}
