package setup

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

const applyCommand = "gpusensor setup --apply"

type finding struct{ problem, mend string }

type doctor struct {
	*run
	*site
	findings []finding
	remarks  []string // on what works, but could be better
}

func (d *doctor) found(mend, problem string) {
	if f := (finding{problem, mend}); !slices.Contains(d.findings, f) {
		d.findings = append(d.findings, f)
	}
}

// Doctor prints what is wrong with a cell's GPU set-up, and reports whether anything is.
func Doctor(settings string, out io.Writer) (found bool, err error) {
	c, err := gridengine.Open()
	if err != nil {
		return false, err
	}
	r, err := begin(&realCell{c, out}, Options{Settings: settings})
	if err != nil {
		return false, err
	}
	r.record.choices = r.choose(nil)
	s := r.site
	d := &doctor{run: r, site: s}
	if err := r.loadNames(); err != nil {
		d.found("correct the file; sensors follow it by themselves", err.Error())
	}
	d.checkLaunchers()
	d.checkComplexes()
	d.checkRecords()
	d.checkVerifier()
	d.checkPatterns()
	d.checkCopy()
	d.remarks = append(d.remarks, d.mapAdvice()...)
	for _, h := range s.hosts {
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
		fmt.Fprintf(out, "no problem found: %d of %d hosts have GPUs\n", len(having(s.hosts, (*host).hasCards)), len(s.hosts))
	} else if err := c.CheckManager(false); err != nil {
		fmt.Fprintf(out, "Mending needs manager rights, and %v\n", format.Printable(err.Error()))
	}
	return len(d.findings) > 0, nil
}

func (d *doctor) assigns(h *host) bool { return d.hooked(h) || d.record.assigns(h) }

func (d *doctor) checkLaunchers() {
	if !slices.ContainsFunc(d.hosts, func(h *host) bool { return d.runsSensor(h) }) {
		d.found(applyCommand, "no host runs the sensor")
	}
	if err := d.checkPaths(d.variableIn(gridengine.SensorLauncher, "sensor")); err != nil {
		d.found("as it says, on each host", err.Error())
	}
	for _, e := range d.record.Entries {
		if e.Kind != kindFile || e.Key == gridengine.CopyFile || e.Set[len(e.Set)-1] == "" {
			continue
		}
		path := d.path(e.Key)
		if info, err := os.Stat(path); err != nil {
			d.found(applyCommand, fmt.Sprintf("the launcher %s is missing", path))
		} else if info.Mode()&0o555 != 0o555 {
			d.found(commandLine("chmod", "755", path), fmt.Sprintf("the launcher %s is not executable", path))
		}
	}
}

func (d *doctor) checkCopy() {
	if stored := d.values[fileAt(gridengine.CopyFile)]; stored != "" && stored != d.copyOfCell(nil) {
		d.remarks = append(d.remarks, "hosts that may not run qconf go by an old copy of the complexes, the scheduler's configuration or the parallel environments; "+applyCommand+" renews it")
	}
}

func (d *doctor) checkComplexes() {
	var undefined []string
	for _, h := range d.hosts {
		for _, c := range d.reported(h) {
			if row := d.values[address{kindComplex, "", c.Name}]; row == "" {
				undefined = append(undefined, c.Name)
			} else if why := d.misfit(c, row); why != "" {
				d.found(d.wayOut(c), fmt.Sprintf("the complex %s does not suit: %s", c.Name, why))
			}
		}
	}
	slices.Sort(undefined)
	undefined = slices.Compact(undefined)
	if len(undefined) > 0 {
		d.found(applyCommand, fmt.Sprintf("reported values have no complex, so no job can ask for them: %s", strings.Join(undefined, " ")))
	}
}

var statusMends = map[sensor.Status]string{
	sensor.Degraded:       "gpusensor show names the card; after its repair or reset, gpusensor undrain GPU",
	sensor.NoDriver:       "modprobe nvidia, or install the driver; gpusensor show gives the reason",
	sensor.DriverMismatch: "gpusensor pause, reload the nvidia modules, gpusensor resume; or reboot",
	sensor.Hung:           "gpusensor pause, nvidia-smi -r, gpusensor resume; or reboot",
	sensor.Crashed:        "reinstall the driver; gpusensor show gives the reason",
	sensor.Starting:       "gpusensor show, if this lasts; nvidia-smi -pm 1 makes the driver start faster",
	sensor.Paused:         "gpusensor resume",
	sensor.BadConfig:      "gpusensor show names the file, line and key to correct",
}

func (d *doctor) checkSensor(h *host) {
	switch status := h.status(); {
	case !d.runsSensor(h):
		if count, _, _ := strings.Cut(cmp.Or(h.fixed.Get("gpu_total"), h.fixed.Get(d.names.Consumable)), "("); less("0", count) {
			d.found(applyCommand+" --hosts "+h.name, fmt.Sprintf("%s has GPUs in its complex_values, but the sensor is not in its load_sensor", h.name))
		}
	case h.down():
		d.found("on "+h.name+": start sge_execd", fmt.Sprintf("%s is silent: its execd does not report", h.name))
	case status == "":
		d.found(fmt.Sprintf("on %s: echo | %s (copy it there if it is missing; the host setting must be the name that qmaster uses)", h.name, d.sensorPath()),
			fmt.Sprintf("%s is silent: execd reports, but the sensor does not", h.name))
	case status == sensor.Crashed && h.load.Get(launcherValue) == "cannot_start":
		d.found(fmt.Sprintf("on %s: install gpusensor for its architecture, executable, at the path that %s names", h.name, d.sensorPath()),
			fmt.Sprintf("%s cannot start the gpusensor binary", h.name))
	case status != sensor.OK && status != sensor.NoGPU:
		d.found("on "+h.name+": "+cmp.Or(statusMends[status], "gpusensor show"), fmt.Sprintf("%s reports gpu_status=%s", h.name, status))
	}
}

func (d *doctor) checkCapacity(h *host) {
	set := func(name, value string) string {
		if d.values[address{kindComplex, "", name}] == "" {
			return applyCommand
		}
		return commandLine("qconf", "-mattr", "exechost", "complex_values", name+"="+value, h.name)
	}
	capacity, kept := d.capacities(h)
	d.remarks = append(d.remarks, kept...)
	for _, c := range d.reported(h) {
		fixed, due := h.fixed.Get(c.Name), capacity.Get(c.Name)
		have, _ := gridengine.ParseNumber(fixed)
		want, numeric := gridengine.ParseNumber(due)
		switch {
		case strings.HasSuffix(c.Type, "STRING"):
			// On a mixed host gpu_model moves with the load, so no fixed value is right.
			varies := c.Name == "gpu_model" && due == "" && len(capacity) > 0
			if reported := cmp.Or(due, h.load.Get(c.Name)); fixed != "" && (fixed != reported || varies) {
				mend := commandLine("qconf", "-dattr", "exechost", "complex_values", c.Name, h.name)
				if due != "" {
					mend = set(c.Name, due)
				}
				d.found(mend, fmt.Sprintf("%s has %s=%s in its complex_values, which hides the reported %s", h.name, c.Name, fixed, reported))
			}
		case c.Consumable && fixed == "" && due != "" && !sameValue(due, "0"):
			d.found(set(c.Name, due), fmt.Sprintf("%s has no capacity for the consumable %s, so jobs are not counted against it", h.name, c.Name))
		case !numeric:
		case c.Consumable && fixed != "" && have != want:
			d.found(set(c.Name, due), fmt.Sprintf("%s has a capacity of %s=%s, but its working cards come to %s; that blocks reservations or idles cards", h.name, c.Name, fixed, due))
		case fixed != "" && have < want:
			d.found(set(c.Name, due), fmt.Sprintf("%s has %s=%s in its complex_values, which caps the true %s", h.name, c.Name, fixed, due))
		}
	}
}

func (d *doctor) checkAdmission(h *host) {
	if !h.hasCards() || !d.assigns(h) {
		return
	}
	mend, at := applyCommand+" --assign --hosts "+h.name, address{kindConf, h.conf, shepherdKey}
	switch {
	case !d.hasShepherd(h) && d.hasProlog(h):
		d.found(applyCommand, h.name+" still has the prolog of version 0.1, which cannot start a job with this binary")
	case !d.hasShepherd(h):
		d.found(mend, fmt.Sprintf("%s lacks gpusensor's shepherd_cmd, so its jobs are not given their own GPUs", h.name))
	case d.admission([]*host{h})[at] != "":
		d.found(mend, fmt.Sprintf("%s does not run the global shepherd_cmd, which has changed since setup", h.name))
	case !d.sees(h) && h.status() != sensor.Crashed:
		d.found(fmt.Sprintf("copy %s there, executable by all; then qmod -c '*@%s'", d.parameter(h, shepherdKey), h.name),
			fmt.Sprintf("%s does not find its shepherd_cmd, and its queues go into error with the next job", h.name))
	case d.reportsTooRarely(h):
		d.found(mend, fmt.Sprintf("%s has a load_report_time above %v, a third of schedule_interval, so its cards are promised twice", h.name, d.reportTime()))
	}
	if !d.mayRunQstat(h) {
		d.found("qconf -as "+h.name, fmt.Sprintf("%s may not run qstat, so it requeues every GPU job", h.name))
	}
	for _, problem := range d.overriders([]*host{h}) {
		d.found("take that out of it, or out of the GPU hosts' and queues' configuration", problem)
	}
}

func (d *doctor) checkFence(h *host) {
	for _, problem := range unfenced([]*host{h}) {
		d.found("remove that cause, or set fence = false for the host", problem)
	}
}

// checkParallel passes over an environment that keeps each job on one host.
func (d *doctor) checkParallel(h *host) {
	for _, pe := range d.parallel {
		name := pe.Get("pe_name")
		usable := slices.ContainsFunc(h.queues, func(q gridengine.Object) bool { return slices.Contains(nameList(q.Get("pe_list")), name) })
		if usable && h.hasCards() && d.assigns(h) && !strings.EqualFold(pe.Get("control_slaves"), "TRUE") && pe.Get("allocation_rule") != "$pe_slots" {
			d.found(commandLine("qconf", "-mattr", "pe", "control_slaves", "TRUE", name),
				fmt.Sprintf("the parallel environment %s has control_slaves FALSE on GPU hosts, so its jobs get no cards of their own on other hosts", name))
		}
	}
}

func (d *doctor) checkTerms(h *host) {
	formula := d.formula()
	lacks := func(c format.Complex) bool { return !h.down() && h.lacks(c.Name) }
	for _, term := range d.terms(d.values[formula]) {
		switch {
		case !term.Always:
			d.found("qconf -msconf, and take it out; or "+applyCommand+" --rank power", fmt.Sprintf("%s uses %s, which hosts lack at times, and then rank last", formula.Key, term.Name))
		case lacks(term):
			d.found(commandLine("qconf", "-mattr", "exechost", "complex_values", term.Name+"=0", h.name),
				fmt.Sprintf("%s lacks %s, which %s uses, so it ranks last whatever its load", h.name, term.Name, formula.Key))
		}
	}
	for _, queue := range h.queues {
		for _, key := range thresholdKeys {
			for _, t := range thresholds(queue, key) {
				if terms := d.terms(t.Name); len(terms) == 0 || !lacks(terms[0]) {
					continue
				}
				instance := queue.Get("qname") + "@" + h.name
				d.found(commandLine("qconf", "-rattr", "queue", key, thresholds(queue, key).With(t.Name, "").List(), instance),
					fmt.Sprintf("%s has %s in its %s, but the host lacks that value, so the queue is in alarm", instance, t.Name, key))
			}
		}
	}
}
