package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

func (d *doctor) checkMap(h *plan.Host) {
	name, cards := d.Names.Consumable, h.WholeCards()
	ids := sge.ParseMap(h.Fixed.Get(name))
	if !d.CountIsMap() || len(ids) == 0 || len(h.Capacity()) == 0 && h.Status() != sensor.NoGPU {
		return
	}
	if !d.assigns(h) {
		d.remarks = append(d.remarks, "without assignment, the scheduler still grants the id of a card that has failed on "+h.Name+"; "+plan.ApplyCommand+" --assign serves such a job with another")
	}
	if slices.ContainsFunc(cards, func(c plan.Card) bool { return c.UUID == "" && !c.Failed }) && slices.ContainsFunc(ids, func(id sge.ID) bool { return !id.ByIndex() }) {
		d.remarks = append(d.remarks, fmt.Sprintf("the ids of %s on %s cannot be checked, since it has per_device = false", name, h.Name))
		return
	}
	if due := d.DueMap(h); due != h.Fixed.Get(name) {
		d.found(plan.ApplyCommand, fmt.Sprintf("the ids of %s that setup gave %s are no longer those of its cards", name, h.Name))
		return
	}
	mend := plan.CommandLine("qconf", "-mattr", "exechost", "complex_values", name+"="+h.Mended(ids).String(), h.Name)
	strays := slices.Clone(ids)
	for _, c := range cards {
		names := func(id sge.ID) bool { return id.Names(c.Index, c.UUID) }
		before := len(strays)
		strays = slices.DeleteFunc(strays, names)
		switch {
		case before-len(strays) > 1:
			d.found(mend, fmt.Sprintf("%s has %d ids of %s for its card %d, which is granted to one job at a time (to share cards, set share = true)", h.Name, before-len(strays), name, c.Index))
		case before == len(strays) && !c.Failed:
			d.remarks = append(d.remarks, fmt.Sprintf("%s has no id of %s for its card %d, which can still stand in for another; to keep jobs off it, use exclude", h.Name, name, c.Index))
		}
	}
	if len(strays) > 0 {
		d.found(mend, fmt.Sprintf("%s has ids of %s that match no whole card: %s", h.Name, name, strings.Join(strays.Words(), " ")))
	}
}

var statusMends = map[sensor.Status]string{
	sensor.Degraded:       "gpusensor show names the card and the cause; if that is an Xid or an ECC error, gpusensor undrain GPU after a reset",
	sensor.NoDriver:       "modprobe nvidia, or install the driver; gpusensor show gives the reason",
	sensor.DriverMismatch: "gpusensor pause, reload the nvidia modules, gpusensor resume; or reboot",
	sensor.Hung:           "if gpusensor show says that the driver is still starting, " + sensor.PersistenceAdvice + "; else gpusensor pause, nvidia-smi -r, gpusensor resume; or reboot",
	sensor.Crashed:        "reinstall the driver; gpusensor show gives the reason",
	sensor.Starting:       "gpusensor show, if this lasts; for a faster start, " + sensor.PersistenceAdvice,
	sensor.Paused:         "gpusensor resume",
	sensor.BadConfig:      "gpusensor show names the file, line and key to correct",
}

func (d *doctor) checkSensor(h *plan.Host) {
	switch status := h.Status(); {
	case !d.Site.RunsSensor(h):
		if count, _, _ := strings.Cut(cmp.Or(h.Fixed.Get("gpu_total"), h.Fixed.Get(d.Names.Consumable)), "("); plan.Less("0", count) {
			d.found(plan.ApplyCommand+" --hosts "+h.Name, fmt.Sprintf("%s has GPUs in its complex_values, but the sensor is not in its load_sensor", h.Name))
		}
	case h.Down():
		d.found("on "+h.Name+": start sge_execd", fmt.Sprintf("%s is silent: its execd does not report", h.Name))
	case status == "":
		d.found(fmt.Sprintf("on %s: echo | %s (copy it there if it is missing; the host setting must be the name that qmaster uses)", h.Name, d.Site.SensorPath()),
			fmt.Sprintf("%s is silent: execd reports, but the sensor does not", h.Name))
	case status == sensor.Crashed && h.Load.Get(plan.LauncherValue) == "cannot_start":
		d.found(fmt.Sprintf("on %s: install gpusensor for its architecture, executable, at the path that %s names", h.Name, d.Site.SensorPath()),
			fmt.Sprintf("%s cannot start the gpusensor binary", h.Name))
	case status != sensor.OK && status != sensor.NoGPU:
		d.found("on "+h.Name+": "+cmp.Or(statusMends[status], "gpusensor show"), fmt.Sprintf("%s reports gpu_status=%s%s", h.Name, status, firstFailure(h)))
	}
}

func firstFailure(h *plan.Host) string {
	for _, v := range h.Load {
		card, isState := strings.CutSuffix(v.Name, ".state")
		if reason := h.Load.Text(card + ".reason"); isState && v.Value == string(sensor.Failed) && reason != "" {
			return fmt.Sprintf(" (%s: %s)", card, reason)
		}
	}
	return ""
}

func (d *doctor) checkCapacity(h *plan.Host) {
	set := func(name, value string) string {
		if d.Site.Values[plan.ComplexAt(name)] == "" {
			return plan.ApplyCommand
		}
		return plan.CommandLine("qconf", "-mattr", "exechost", "complex_values", name+"="+value, h.Name)
	}
	setUp := plan.ApplyCommand + " --hosts " + h.Name
	capacity, _ := d.Capacities(h)
	omitted := d.Omitted(h)
	for _, c := range d.Reported(h) {
		fixed, due := h.Fixed.Get(c.Name), capacity.Get(c.Name)
		have, _ := sge.ParseNumber(fixed)
		want, numeric := sge.ParseNumber(due)
		switch {
		case slices.Contains(omitted, c.Name) && d.Site.Complexes.Column(c.Name, sge.ColumnRequestable) == "FORCED":
			d.found(plan.ApplyCommand, fmt.Sprintf("%s reports %s, which is FORCED, so it takes no job that does not ask for that", h.Name, c.Name))
		case slices.Contains(omitted, c.Name) && fixed == "":
			d.found(plan.ApplyCommand, fmt.Sprintf("%s reports %s, which one of its queues sets by hand, so jobs that ask for that may not run", h.Name, c.Name))
		case slices.Contains(omitted, c.Name):
			mend, effect := plan.CommandLine("qconf", "-dattr", "exechost", "complex_values", c.Name, h.Name), "hides"
			if ours := h.Capacity().Get(c.Name); ours != "" {
				mend = set(c.Name, ours)
			}
			if !strings.HasSuffix(c.Type, "STRING") {
				effect = "is at odds with"
			}
			d.found(mend+"  # or "+plan.ApplyCommand+", which keeps yours",
				fmt.Sprintf("%s has %s=%s in its complex_values, which %s the reported %s", h.Name, c.Name, fixed, effect, h.Load.Get(c.Name)))
		case c.Consumable && fixed != "" && due == "" && capacity != nil && d.BookedByQueues(h, c.Name):
			d.found(setUp, fmt.Sprintf("%s has a capacity for %s, so the jobs of its queues do not displace each other", h.Name, c.Name))
		case strings.HasSuffix(c.Type, "STRING"):
			// On a mixed host gpu_model moves with the load, so no fixed value is right.
			varies := c.Name == "gpu_model" && due == "" && len(capacity) > 0
			if reported := cmp.Or(due, h.Load.Get(c.Name)); fixed != "" && (!strings.EqualFold(fixed, reported) || varies) {
				mend := plan.CommandLine("qconf", "-dattr", "exechost", "complex_values", c.Name, h.Name)
				if due != "" {
					mend = set(c.Name, due)
				}
				d.found(mend, fmt.Sprintf("%s has %s=%s in its complex_values, which hides the reported %s", h.Name, c.Name, fixed, reported))
			}
		// Only setup may mend the next three, since the quota must follow.
		case loadvalue.Internal(c.Name):
			if !plan.SameValue(fixed, due) && due != "" {
				d.found(setUp, fmt.Sprintf("the gpu_book_* in the complex_values of %s are not those that the quota needs", h.Name))
			}
		case c.Consumable && fixed == "" && due != "" && !plan.SameValue(due, "0"):
			d.found(setUp, fmt.Sprintf("%s has no capacity for the consumable %s, so jobs are not counted against it", h.Name, c.Name))
		case !numeric:
		case have > want && slices.ContainsFunc(loadvalue.ParseCards(h.Load.Get(loadvalue.CardsName)), sensor.Card.LacksInstances): // they may come back
		case c.Consumable && fixed != "" && have != want:
			d.found(setUp, fmt.Sprintf("%s has a capacity of %s=%s, but should have %s; that blocks reservations or idles cards", h.Name, c.Name, fixed, due))
		case fixed != "" && have < want && c.Name == loadvalue.CUDAName:
			d.found(setUp, fmt.Sprintf("%s has %s=%s in its complex_values, which will not follow its driver", h.Name, c.Name, fixed))
		case fixed != "" && have < want:
			d.found(set(c.Name, due), fmt.Sprintf("%s has %s=%s in its complex_values, which caps the true %s", h.Name, c.Name, fixed, due))
		}
	}
}

func (d *doctor) checkAdmission(h *plan.Host) {
	if !h.HasCards() || !d.assigns(h) {
		return
	}
	mend, at := plan.ApplyCommand+" --assign --hosts "+h.Name, plan.ConfAt(h.Conf, plan.ShepherdKey)
	obstacles := d.Obstacles(h)
	switch {
	case !d.Site.Hooked(h) && len(obstacles) > 0:
		d.found(obstacles[0].Mend+"; then "+plan.ApplyCommand, fmt.Sprintf("%s does not assign cards, since %s", h.Name, obstacles[0].Problem))
		return
	case !d.Site.HasShepherd(h) && d.Site.HasProlog(h):
		d.found(plan.ApplyCommand, h.Name+" still has the prolog of version 0.1, which cannot start a job with this binary")
	case !d.Site.HasShepherd(h):
		d.found(mend, fmt.Sprintf("%s lacks gpusensor's shepherd_cmd, so its jobs are not given their own GPUs", h.Name))
	case d.Admission([]*plan.Host{h})[at] != "":
		d.found(mend, fmt.Sprintf("%s does not run the global shepherd_cmd, which has changed since setup", h.Name))
	case !d.Sees(h) && h.Status() != sensor.Crashed:
		d.found(fmt.Sprintf("copy %s there, executable by all; then qmod -c '*@%s'", d.Site.Parameter(h, plan.ShepherdKey), h.Name),
			fmt.Sprintf("%s does not find its shepherd_cmd, and its queues go into error with the next job", h.Name))
	case d.Site.ReportsTooRarely(h):
		d.found(mend, fmt.Sprintf("%s has a load_report_time above %v, a third of schedule_interval, so its cards are promised twice", h.Name, d.Site.ReportTime()))
	}
	if !d.Site.MayRunQstat(h) {
		d.found("qconf -as "+h.Name, fmt.Sprintf("%s may not run qstat, so it requeues every GPU job", h.Name))
	}
	for _, o := range obstacles {
		d.found(o.Mend, o.Problem)
	}
}

func (d *doctor) checkFence(h *plan.Host) {
	for _, problem := range plan.Unfenced([]*plan.Host{h}) {
		d.found("remove that cause, or set fence = false for the host", problem)
	}
}

// checkParallel passes over an environment that keeps each job on one host.
func (d *doctor) checkParallel(h *plan.Host) {
	for _, pe := range d.Site.Parallel {
		name := pe.Get("pe_name")
		usable := slices.ContainsFunc(h.Queues, func(q sge.Object) bool { return slices.Contains(plan.NameList(q.Get("pe_list")), name) })
		if usable && h.HasCards() && d.assigns(h) && !strings.EqualFold(pe.Get("control_slaves"), "TRUE") && pe.Get("allocation_rule") != "$pe_slots" {
			d.found(plan.CommandLine("qconf", "-mattr", "pe", "control_slaves", "TRUE", name),
				fmt.Sprintf("the parallel environment %s has control_slaves FALSE on GPU hosts, so its jobs get no cards of their own on other hosts", name))
		}
	}
}

func (d *doctor) checkTerms(h *plan.Host) {
	formula := d.Site.Formula()
	lacks := func(c loadvalue.Complex) bool { return !h.Down() && h.Lacks(c.Name) }
	for _, term := range d.Terms(d.Site.Values[formula]) {
		switch {
		case !term.Always:
			d.found("qconf -msconf, and take it out; or "+plan.ApplyCommand+" --rank power", fmt.Sprintf("%s uses %s, which hosts lack at times, and then rank last", formula.Key, term.Name))
		case lacks(term):
			d.found(plan.CommandLine("qconf", "-mattr", "exechost", "complex_values", term.Name+"=0", h.Name),
				fmt.Sprintf("%s lacks %s, which %s uses, so it ranks last whatever its load", h.Name, term.Name, formula.Key))
		}
	}
	for _, queue := range h.Queues {
		for _, key := range plan.ThresholdKeys {
			for _, t := range plan.Thresholds(queue, key) {
				if terms := d.Terms(t.Name); len(terms) == 0 || !lacks(terms[0]) {
					continue
				}
				instance := queue.Get("qname") + "@" + h.Name
				d.found(plan.CommandLine("qconf", "-rattr", "queue", key, plan.Thresholds(queue, key).With(t.Name, "").List(), instance),
					fmt.Sprintf("%s has %s in its %s, but the host lacks that value, so the queue is in alarm", instance, t.Name, key))
			}
		}
	}
}
