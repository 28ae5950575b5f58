package plan

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
)

//go:embed manage.sh
var manageScript string

// CronDir is where cron looks for the entries of packages.
const CronDir = "/etc/cron.d"

// Cron is this host's place for the entry that runs manage.
type Cron struct {
	Address
	Writable bool
	cell     []string // the variables that lead to the cell, since cron has none
}

// readCron names the entry for the cell, since a host may look after several.
func (s *Site) readCron(cell *sge.Cell, dir string) error {
	host, err := os.Hostname()
	s.Cron = Cron{
		Address:  Address{KindCron, host, filepath.Join(dir, fmt.Sprintf("gpusensor-%.4x", sha256.Sum256([]byte(s.Common))))},
		Writable: unix.Access(dir, unix.W_OK) == nil,
		cell:     []string{"SGE_ROOT=" + cell.Root(), "SGE_CELL=" + cell.Name()},
	}
	if port := os.Getenv("SGE_QMASTER_PORT"); port != "" {
		s.Cron.cell = append(s.Cron.cell, "SGE_QMASTER_PORT="+port)
	}
	entry, _ := os.ReadFile(s.Cron.Key) // an entry that cannot be read cannot be changed either
	s.Values[s.Cron.Address] = string(entry)
	return err
}

// CronCommand does nothing once the launcher has gone, so an entry on another host does no harm after an undo. Manage logs its own errors.
func (s *Site) CronCommand() string {
	launcher := strings.ReplaceAll(CommandLine(s.Path(sge.ManageLauncher)), "%", `\%`)
	return fmt.Sprintf("test ! -x %s || %[1]s >/dev/null 2>&1", launcher)
}

// Manages reports whether the cell is to have passes of manage.
func (p *Planner) Manages() bool { return p.Log.assignsAnywhere() || p.Duties.Any() }

// Passes plans what runs manage every minute, or the end of that.
func (p *Planner) Passes() Values {
	s := p.Site
	want := Values{FileAt(sge.ManageLauncher): "", s.Cron.Address: ""}
	if p.Manages() {
		want[FileAt(sge.ManageLauncher)] = strings.NewReplacer(
			"@BINARY@", CommandLine(p.Binary), "@SETTINGS@", CommandLine(p.Log.Settings), "@CELL@", CommandLine(s.Cron.cell...),
		).Replace(manageScript)
		want[s.Cron.Address] = "# Written by \"gpusensor setup\", which will overwrite any edit.\n* * * * * root " + s.CronCommand() + "\n"
	}
	if !s.Cron.Writable {
		delete(want, s.Cron.Address)
	}
	return want
}

// CronEntries returns those that setup has installed, on any host.
func (r *UndoLog) CronEntries() (entries []Address) {
	for _, e := range r.Entries {
		if e.Kind == KindCron && e.Set[len(e.Set)-1] != "" {
			entries = append(entries, e.Address)
		}
	}
	return entries
}

// CronAdvice is for what this run cannot do about cron.
func (p *Planner) CronAdvice(wanted bool) (advice []string) {
	cron, entries := p.Site.Cron, p.Log.CronEntries()
	if wanted && !cron.Writable && len(entries) == 0 {
		return []string{fmt.Sprintf("%s cannot be written, so put this line into a manager's crontab on an admin host: * * * * * %s", filepath.Dir(cron.Key), p.Site.CronCommand())}
	}
	for _, at := range slices.DeleteFunc(entries, func(at Address) bool { return wanted || at == cron.Address && cron.Writable }) {
		advice = append(advice, fmt.Sprintf("%s on %s does nothing any more: remove it there, as root", at.Key, at.Object))
	}
	return advice
}

func cronStep(file sge.Attribute) Step {
	if file.Value == "" {
		return Step{notes: []string{"remove " + file.Name}, do: func() error { return os.Remove(file.Name) }}
	}
	return Step{notes: []string{"write " + file.Name + ", which runs gpusensor manage --apply on this host every minute"}, do: func() error {
		return safefs.Dir{Path: filepath.Dir(file.Name)}.ReplaceDurably(filepath.Base(file.Name), []byte(file.Value), 0o644)
	}}
}
