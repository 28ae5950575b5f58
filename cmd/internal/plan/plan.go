package plan

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

// Planner says what should be where. But for those that load its fields, its methods are pure.
type Planner struct {
	Options
	Site       *Site
	Log        *UndoLog
	Names      loadvalue.Options
	fence      bool
	Summary    bool // job_summary
	exclude    []string
	Binary     string
	RecordsDir safefs.Dir
	Edited     time.Time     // the settings file
	Interval   time.Duration // the sensors'
}

// Foresee finds, before the first change, what would stop the run later.
func (p *Planner) Foresee(hosts []*Host) error {
	if err := p.wantComplexes(Values{}, p.foreseen(p.needed(hosts))); err != nil {
		return err
	}
	return p.CheckClients(hosts)
}

// CheckClients fails if a host is to assign cards, and may not ask qmaster.
func (p *Planner) CheckClients(hosts []*Host) error {
	if barred := Having(hosts, func(h *Host) bool {
		return p.Log.Assigns(h) && h.HasCards() && (p.Assign == On || !p.Site.Hooked(h)) && !p.Site.MayRunQstat(h)
	}); len(barred) > 0 {
		return fmt.Errorf("assignment needs qstat, which %s may not run.\nWay out: qconf -as %s", ListHosts(barred), strings.Join(hostNames(barred), ","))
	}
	return nil
}

// Sensors plans what makes the hosts report.
func (p *Planner) Sensors(hosts []*Host) Values {
	want := Values{FileAt(sge.SensorLauncher): p.sensorLauncher(p.Site.Complexes)}
	p.wantSensor(want, hosts)
	return want
}

// Resources plans what follows from the hosts' reports.
func (p *Planner) Resources(hosts []*Host) (Values, error) {
	want := Values{}
	if err := p.wantComplexes(want, p.needed(hosts)); err != nil {
		return nil, err
	}
	p.wantCapacities(want, hosts)
	p.WantQuotas(want, hosts)
	p.ranking(want)
	p.wantZeros(want)
	p.WantPatterns(want)
	p.wantShepherds(want, hosts)
	want[FileAt(sge.SensorLauncher)] = p.sensorLauncher(p.Site.complexesAfter(want))
	want[FileAt(sge.CopyFile)] = p.CopyOfCell(want)
	return want, nil
}

// CopyOfCell is of the cell as it will be with what is wanted.
func (p *Planner) CopyOfCell(want Values) string {
	complexes := p.Site.complexesAfter(want)
	needed := p.needed(p.Site.Hosts) // a host's own settings may rename the consumable
	complexes.Rows = slices.DeleteFunc(slices.Clone(complexes.Rows), func(row sge.Attribute) bool {
		_, ours := loadvalue.Lookup(row.Name, p.Names.Consumable)
		return !ours && needed[row.Name].Name == ""
	})
	// The copy keeps only the columns that are used, since qconf reformats the others.
	for i, row := range complexes.Rows {
		complexes.Rows[i].Value = strings.Join(strings.Fields(row.Value)[:sge.ColumnUrgency], " ") + " 0"
	}
	complexes.Header = complexes.Header[:sge.ColumnUrgency+1]
	slices.SortFunc(complexes.Rows, func(a, b sge.Attribute) int { return cmp.Compare(a.Name, b.Name) })

	interval := schedulerAt("schedule_interval")
	c := sge.Copy{
		Complexes: complexes.String(), Scheduler: interval.Key + " " + p.Site.Values[interval] + "\n", Parts: hostNames(Having(p.Site.Hosts, p.Site.servesParts())),
	}
	for _, pe := range p.Site.Parallel {
		c.Parallel += "pe_name " + pe.Get("pe_name") + "\nallocation_rule " + pe.Get("allocation_rule") + "\n"
	}
	return c.String()
}

// Options are setup's flags.
type Options struct {
	Settings string // a file for the hosts to use; if empty, that of an earlier run
	Apply    bool
	Hosts    []string
	Assign   Switch
	JSV      Switch
	Rank     string
	CronDir  string
	Wait     time.Duration // for hosts to report; if zero, a few load intervals
}

// CheckPaths covers all that the hosts run or read as root on this cell's word.
func (p *Planner) CheckPaths(binary string) error {
	s := p.Site
	paths := []string{binary, p.Log.Settings, s.Path("bootstrap")}
	for _, a := range s.Values.Addresses() {
		if a.Kind == KindFile {
			paths = append(paths, s.Path(a.Key))
		}
	}
	for _, path := range paths {
		if err := (safefs.Trust{Common: s.Common, ForRoot: true}).Check(path); path != "" && safefs.Untrusted(err) {
			return fmt.Errorf("every host trusts %s as root, but %w", path, err)
		}
	}
	return nil
}

// LoadSettings learns from the settings what the load values are called.
func (p *Planner) LoadSettings() error {
	settings, err := config.Source{Path: cmp.Or(p.Settings, p.Log.Settings)}.Load()
	p.Names, p.fence, p.exclude, p.RecordsDir = settings.Report, settings.Fence, settings.Policy.Exclude, settings.Records()
	p.Summary, p.Interval = settings.JobSummary, settings.Interval
	if p.Settings != "" {
		p.Log.Settings = settings.Path
	}
	info, statErr := os.Stat(settings.Path)
	if err != nil || statErr != nil {
		return err
	}
	p.Edited = info.ModTime()
	if info.Mode()&0o004 == 0 {
		return fmt.Errorf("the cell's admin user and users' commands cannot read %s: run chmod a+r on it", settings.Path)
	}
	return nil
}

// ApplyCommand is what mends most things.
const ApplyCommand = "gpusensor setup --apply"
