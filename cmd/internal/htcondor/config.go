package htcondor

import (
	_ "embed"
	"fmt"
	"io"
	"strings"
	"text/template"

	"gpusensor/cmd/internal/config"
)

//go:embed config.tmpl
var configTemplate string

// WriteConfig prints the HTCondor configuration that runs this binary with these settings.
func WriteConfig(w io.Writer, binary string, s config.Settings) error {
	for _, path := range []string{binary, s.Path, s.RunDir} {
		if strings.ContainsAny(path, " \t\r\n\"'$\\#") {
			return fmt.Errorf("the path %q cannot be written into HTCondor's configuration", path)
		}
	}
	t, err := template.New("").Parse(configTemplate)
	if err != nil {
		return err
	}
	return t.Execute(w, struct{ Binary, Settings, RunDir, OfflineFile, OfflineMacro, Ready string }{
		binary, s.Path, s.RunDir, offlineFile(s.RunDir), offlineMacro, readyAttribute,
	})
}
