package setup

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/store"
	"gpusensor/format"
)

// requestFile has the options that qsub, qrsh and qlogin add to each job. Unlike jsv_url it takes several verifiers, and leaves qalter alone.
const requestFile = "sge_request"

var (
	//go:embed jsv.sh
	jsvScript string

	jsvAddress = address{kindRequest, "", "jsv"}
)

func (s *site) jsvLine() string { return "-jsv " + s.path(gridengine.JSVLauncher) }

// verifier plans the JSV, or its end.
func (p *planner) verifier() values {
	if !p.record.JSV {
		return values{jsvAddress: "", fileAt(gridengine.JSVLauncher): ""}
	}
	var shortcuts []string
	for _, row := range p.site.complexes.Rows {
		c, ours := format.Lookup(row.Name, p.names.Consumable)
		if shortcut := strings.Fields(row.Value)[gridengine.ColumnShortcut]; ours && shortcut != c.Name {
			shortcuts = append(shortcuts, shortcut)
		}
	}
	return values{jsvAddress: p.site.jsvLine(), fileAt(gridengine.JSVLauncher): strings.NewReplacer(
		"@BINARY@", commandLine(p.binary), "@SETTINGS@", commandLine(p.record.Settings), "@SHORTCUTS@", commandLine(strings.Join(shortcuts, ",")),
	).Replace(jsvScript)}
}

// setUpVerifier never leaves the line without its launcher, which would fail every qsub.
func (r *run) setUpVerifier([]*host) error {
	order := []kind{kindFile, kindRequest}
	if !r.record.JSV {
		slices.Reverse(order)
	}
	return r.carryOut(r.verifier(), order)
}

func (s *site) readRequests(*gridengine.Cell) error {
	data, err := os.ReadFile(s.path(requestFile))
	if s.withoutJSV(string(data)) != string(data) {
		s.values[jsvAddress] = s.jsvLine()
	}
	if store.Absent(err) {
		return nil
	}
	return err
}

func (s *site) withoutJSV(requests string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(requests)), func(line string) bool {
		return strings.Join(strings.Fields(line), " ") == s.jsvLine()
	}), "")
}

// requestStep puts the line first. Verifiers run from the last to the first, so the site's own have then had their say.
func (s *site) requestStep(cell *gridengine.Cell, line string) step {
	path := s.path(requestFile)
	note := fmt.Sprintf("add the line %q to %s", line, path)
	if line == "" {
		note = fmt.Sprintf("remove the line %q from %s", s.jsvLine(), path)
	}
	return step{notes: []string{note}, do: func() error {
		mode := os.FileMode(0o644)
		target, err := filepath.EvalSymlinks(path) // Debian's leads to /etc
		if store.Absent(err) {
			target = path
		} else if info, err := os.Stat(target); err == nil {
			mode = info.Mode().Perm()
		}
		data, err := os.ReadFile(target)
		if err != nil && !store.Absent(err) {
			return err
		}
		text := s.withoutJSV(string(data))
		if line != "" {
			text = line + "\n" + text
		} else if text == "" && target == path {
			return os.Remove(path)
		}
		dir := store.Dir{Path: filepath.Dir(target), Trust: cell.Trust()}
		return dir.AsOwner(func() error { return dir.ReplaceDurably(filepath.Base(target), []byte(text), mode) })
	}}
}

func (d *doctor) checkVerifier() {
	if d.record.JSV && d.values[jsvAddress] == "" {
		d.found(applyCommand, fmt.Sprintf("%s lacks the line %s, so GPU requests are not checked at submission", d.path(requestFile), d.jsvLine()))
	}
}
