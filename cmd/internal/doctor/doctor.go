// Package doctor finds what is wrong with the GPU set-up of a cell, and says how to mend it.
package doctor

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/manage"
	"gpusensor/cmd/internal/meter"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
	"gpusensor/format/loadvalue"
)

type finding struct{ problem, mend string }

type doctor struct {
	*plan.Planner
	findings []finding
	remarks  []string // on what works, but could be better
}

func (d *doctor) found(mend, problem string) {
	if f := (finding{problem, mend}); !slices.Contains(d.findings, f) {
		d.findings = append(d.findings, f)
	}
}

// Run prints what is wrong with a cell's GPU set-up, and reports whether anything is.
func Run(o plan.Options, out io.Writer) (found bool, err error) {
	c, err := sge.Open()
	if err != nil {
		return false, err
	}
	p := &plan.Planner{Options: o}
	if p.Site, err = plan.ReadSite(c, o.CronDir); err == nil {
		p.Log, err = plan.LoadUndoLog(c)
	}
	if err != nil {
		return false, err
	}
	p.Log.Choices = p.Choose(nil)
	s := p.Site
	d := &doctor{Planner: p}
	if err := p.LoadSettings(); err != nil {
		d.found("correct the file; sensors follow it by themselves", err.Error())
	}
	d.checkLaunchers()
	d.checkComplexes()
	d.checkRecords()
	d.checkVerifier()
	d.checkPatterns()
	d.checkCopy()
	d.checkQuotas()
	d.checkWeights()
	d.checkPasses(manage.LastPass(c), time.Now())
	d.remarks = slices.Concat(d.remarks, d.MapAdvice(), d.Deferrals(s.Hosts))
	d.checkInstallations()
	for _, h := range s.Hosts {
		d.checkSensor(h)
		d.checkCapacity(h)
		d.checkMap(h)
		d.checkAdmission(h)
		d.checkFence(h)
		d.checkParallel(h)
		d.checkTerms(h)
	}

	for _, remark := range d.remarks {
		fmt.Fprintln(out, "note: "+format.Printable(remark))
	}
	for _, f := range d.findings {
		fmt.Fprintf(out, "%s\n  mend: %s\n", format.Printable(f.problem), format.Printable(f.mend))
	}
	if len(d.findings) == 0 {
		fmt.Fprintf(out, "no problem found: %d of %d hosts have GPUs\n", len(plan.Having(s.Hosts, (*plan.Host).HasCards)), len(s.Hosts))
	} else if err := c.CheckManager(false); err != nil {
		fmt.Fprintf(out, "Mending needs manager rights, and %v\n", format.Printable(err.Error()))
	}
	return len(d.findings) > 0, nil
}

func (d *doctor) assigns(h *plan.Host) bool { return d.Site.Hooked(h) || d.Log.Assigns(h) }

func (d *doctor) checkLaunchers() {
	if !slices.ContainsFunc(d.Site.Hosts, func(h *plan.Host) bool { return d.Site.RunsSensor(h) }) {
		d.found(plan.ApplyCommand, "no host runs the sensor")
	}
	if err := d.CheckPaths(d.VariableIn(sge.SensorLauncher, "sensor")); err != nil {
		d.found("as it says, on each host", err.Error())
	}
	for _, e := range d.Log.Entries {
		if e.Kind != plan.KindFile || e.Key == sge.CopyFile || e.Set[len(e.Set)-1] == "" {
			continue
		}
		path := d.Site.Path(e.Key)
		if info, err := os.Stat(path); err != nil {
			d.found(plan.ApplyCommand, fmt.Sprintf("the launcher %s is missing", path))
		} else if info.Mode()&0o555 != 0o555 {
			d.found(plan.CommandLine("chmod", "755", path), fmt.Sprintf("the launcher %s is not executable", path))
		}
	}
}

func (d *doctor) checkCopy() {
	stored := d.Site.Values[plan.FileAt(sge.CopyFile)]
	if stored == "" || stored == d.CopyOfCell(nil).String() {
		return
	}
	d.remarks = append(d.remarks, "the hosts have an old copy of the cell's configuration; "+plan.ApplyCommand+" renews it")
	told, due := d.Site.Told(), d.Policy()
	for _, h := range plan.Having(d.Site.Hosts, (*plan.Host).HasCards) {
		switch was, is := told.For(h.Name), due.For(h.Name); {
		case was.Waits && !is.Waits:
			d.found(plan.ApplyCommand, h.Name+" offers no GPU, since it has not been told that it is set up")
		case fmt.Sprint(was.Displaces) != fmt.Sprint(is.Displaces):
			d.found(plan.ApplyCommand, h.Name+" has not been told which of its queues displace which, so it may turn their jobs away")
		}
	}
}

func (d *doctor) checkQuotas() {
	want, closed := plan.Values{}, plan.Values{}
	d.WantQuotas(want, d.Site.Hosts)
	d.WantClosed(closed)
	for _, at := range d.Site.Changes(closed).Addresses() {
		d.found(plan.ApplyCommand, fmt.Sprintf("the quota %s does not follow your limits on %s, so jobs may get round those under other names, or be held back in vain", at.Key, d.Names.Consumable))
	}
	for _, at := range d.Site.Changes(want).Addresses() {
		state := "is out of date, or has been edited"
		if d.Site.Values[at] == "" {
			state = "is missing"
		}
		d.found(plan.ApplyCommand, fmt.Sprintf("the quota %s %s, so GPU jobs can be requeued, or wait while cards are free", at.Key, state))
	}
}

func (d *doctor) checkComplexes() {
	var undefined []string
	for _, h := range d.Site.Hosts {
		for _, c := range d.Reported(h) {
			if row := d.Site.Values[plan.ComplexAt(c.Name)]; row == "" {
				undefined = append(undefined, c.Name)
			} else if why := d.Misfit(c, row); why != "" {
				d.found(d.WayOut(c), fmt.Sprintf("the complex %s does not suit: %s", c.Name, why))
			}
		}
	}
	slices.Sort(undefined)
	undefined = slices.Compact(undefined)
	if len(undefined) > 0 {
		d.found(plan.ApplyCommand, fmt.Sprintf("reported values have no complex, so no job can ask for them: %s", strings.Join(undefined, " ")))
	}
}

func (d *doctor) checkPatterns() {
	want := plan.Values{}
	d.WantPatterns(want)
	if d.Summary && len(d.Site.Changes(want)) > 0 {
		d.found(plan.ApplyCommand, fmt.Sprintf("job_summary is on, but reporting_params has no usage_patterns for %s, so qacct lacks the jobs' GPU figures", records.AccountingPattern))
	}
}

func (d *doctor) checkVerifier() {
	if d.Log.JSV && d.Site.Values[plan.JSVAddress] == "" {
		d.found(plan.ApplyCommand, fmt.Sprintf("%s lacks the line %s, so GPU requests are not checked at submission", d.Site.Path(plan.RequestFile), d.Site.JSVLine()))
	}
}

func (d *doctor) checkRecords() {
	gpuHosts := plan.Having(d.Site.Hosts, func(h *plan.Host) bool { return h.HasCards() && !h.Down() })
	if d.RecordsDir.Path == "" || len(gpuHosts) == 0 {
		return
	}
	arrived, err := os.ReadDir(d.RecordsDir.Path)
	if safefs.Absent(err) {
		d.found(plan.ApplyCommand, fmt.Sprintf("the folder for job records, %s, is missing", d.RecordsDir.Path))
		return
	}
	mend := fmt.Sprintf(`let the admin user write %s from there, on a shared file system; or set records_dir to such a folder, or to "off"`, d.RecordsDir.Path)
	for _, h := range gpuHosts {
		has := slices.ContainsFunc(arrived, func(e os.DirEntry) bool { return sge.SameHost(e.Name(), h.Name) })
		switch status := h.Load.Text(loadvalue.RecordsName); {
		case status == "", status == meter.Off:
		case status != meter.Arriving:
			d.found(mend, fmt.Sprintf("the job records of %s do not arrive, and wait on the host: %s", h.Name, status))
		case !has:
			d.found(mend, fmt.Sprintf("the job records of %s do not arrive in %s, but go to a folder that this host does not see", h.Name, d.RecordsDir.Path))
		}
	}
}
