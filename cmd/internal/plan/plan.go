package plan

import (
	"cmp"
	"fmt"
	"os"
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
	Duties     config.Duties
	exclude    []string
	Binary     string
	RecordsDir safefs.Dir
	Edited     time.Time     // the settings file
	Interval   time.Duration // the sensors'
}

// Sensors plans what makes the hosts report, and what must be there before the first report.
func (p *Planner) Sensors(hosts []*Host) Values {
	want := Values{FileAt(sge.SensorLauncher): p.sensorLauncher(p.Site.Complexes)}
	p.wantSensor(want, hosts)
	p.WantClosed(want)
	want[FileAt(sge.CopyFile)] = p.CopyOfCell(want).String()
	return want
}

// Resources plans what follows from the hosts' reports.
func (p *Planner) Resources(hosts []*Host) (Values, error) {
	want := Values{}
	if err := p.wantComplexes(want, p.needed(hosts)); err != nil {
		return nil, err
	}
	ready := Having(hosts, func(h *Host) bool { return !p.waits(h) })
	p.wantCapacities(want, ready)
	p.WantQuotas(want, ready)
	p.WantClosed(want)
	p.ranking(want)
	p.WantWeights(want)
	p.wantZeros(want)
	p.WantPatterns(want)
	p.wantShepherds(want, hosts)
	want[FileAt(sge.SensorLauncher)] = p.sensorLauncher(p.Site.complexesAfter(want))
	want[FileAt(sge.CopyFile)] = p.CopyOfCell(want).String()
	return want, nil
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
	// Retire takes back what manage has given to jobs, before its passes end.
	Retire func() error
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
	p.Summary, p.Interval, p.Duties = settings.JobSummary, settings.Interval, settings.Duties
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
