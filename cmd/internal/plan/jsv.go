package plan

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

// RequestFile has the options that qsub, qrsh and qlogin add to each job. Unlike jsv_url it takes several verifiers, and leaves qalter alone.
const RequestFile = "sge_request"

var (
	//go:embed jsv.sh
	jsvScript string

	// JSVAddress is that of the line in RequestFile.
	JSVAddress = Address{KindRequest, "", "jsv"}
)

// JSVLine returns the line for RequestFile.
func (s *Site) JSVLine() string { return "-jsv " + s.Path(sge.JSVLauncher) }

// Verifier plans the JSV, or its end.
func (p *Planner) Verifier() Values {
	if !p.Log.JSV {
		return Values{JSVAddress: "", FileAt(sge.JSVLauncher): ""}
	}
	var shortcuts []string
	for _, row := range p.Site.Complexes.Rows {
		c, ours := loadvalue.Lookup(row.Name, p.Names.Consumable)
		if shortcut := strings.Fields(row.Value)[sge.ColumnShortcut]; ours && shortcut != c.Name {
			shortcuts = append(shortcuts, shortcut)
		}
	}
	return Values{JSVAddress: p.Site.JSVLine(), FileAt(sge.JSVLauncher): strings.NewReplacer(
		"@BINARY@", CommandLine(p.Binary), "@SETTINGS@", CommandLine(p.Log.Settings), "@SHORTCUTS@", CommandLine(strings.Join(shortcuts, ",")),
	).Replace(jsvScript)}
}

func (s *Site) readRequests(*sge.Cell) error {
	data, err := os.ReadFile(s.Path(RequestFile))
	if s.withoutJSV(string(data)) != string(data) {
		s.Values[JSVAddress] = s.JSVLine()
	}
	if safefs.Absent(err) {
		return nil
	}
	return err
}

func (s *Site) withoutJSV(requests string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(requests)), func(line string) bool {
		return strings.Join(strings.Fields(line), " ") == s.JSVLine()
	}), "")
}

// requestStep puts the line first. Verifiers run from the last to the first, so the site's own have then had their say.
func (s *Site) requestStep(cell *sge.Cell, line string) Step {
	path := s.Path(RequestFile)
	note := fmt.Sprintf("add the line %q to %s", line, path)
	if line == "" {
		note = fmt.Sprintf("remove the line %q from %s", s.JSVLine(), path)
	}
	return Step{notes: []string{note}, do: func() error {
		mode := os.FileMode(0o644)
		target, err := filepath.EvalSymlinks(path) // Debian's leads to /etc
		if safefs.Absent(err) {
			target = path
		} else if info, err := os.Stat(target); err == nil {
			mode = info.Mode().Perm()
		}
		data, err := os.ReadFile(target)
		if err != nil && !safefs.Absent(err) {
			return err
		}
		text, dir := s.withoutJSV(string(data)), safefs.Dir{Path: filepath.Dir(target), Trust: cell.Trust()}
		if line != "" {
			text = line + "\n" + text
		} else if text == "" && target == path {
			return dir.AsOwner(func() error { return os.Remove(path) })
		}
		return dir.AsOwner(func() error { return dir.ReplaceDurably(filepath.Base(target), []byte(text), mode) })
	}}
}
