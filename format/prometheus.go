package format

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

var statuses = []sensor.Status{
	sensor.OK, sensor.Degraded, sensor.NoGPU, sensor.NoDriver, sensor.DriverMismatch,
	sensor.Hung, sensor.Crashed, sensor.Starting, sensor.Paused, sensor.BadConfig,
}

// metrics has the samples that have been set, by name. Prometheus's own encoder would link HTTP, TLS and protobuf, which cost each sensor several MiB.
type metrics map[string]family

type family struct {
	help    string
	samples []string
}

// set takes labels as pairs of name and value, and leaves an unknown figure out. A name that ends in _total is a counter's.
func (m metrics) set(name, help string, figure *float64, pairs ...string) {
	if figure == nil {
		return
	}
	var labels []string
	for pair := range slices.Chunk(pairs, 2) {
		labels = append(labels, fmt.Sprintf("%s=%q", pair[0], render.Printable(pair[1]))) // of printable text, %q escapes only \ and "
	}
	slices.Sort(labels)
	sample := "gpusensor_" + name
	if len(labels) > 0 {
		sample += "{" + strings.Join(labels, ",") + "}"
	}
	m[name] = family{help, append(m[name].samples, fmt.Sprintf("%s %g\n", sample, *figure))}
}

func (m metrics) write(w io.Writer) error {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(m)) {
		kind := "gauge"
		if strings.HasSuffix(name, "_total") {
			kind = "counter"
		}
		slices.Sort(m[name].samples)
		fmt.Fprintf(&text, "# HELP gpusensor_%[1]s %s\n# TYPE gpusensor_%[1]s %[3]s\n%s", name, m[name].help, kind, strings.Join(m[name].samples, ""))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func indicator(on bool) *float64 {
	if on {
		return new(1.0)
	}
	return new(0.0)
}

// WritePrometheus prints the page in the text format, in base units.
func WritePrometheus(w io.Writer, p Page) error {
	s := p.Snapshot
	g := metrics{}
	g.set("info", "The driver, and whether the reading is the sensor's or a probe.", indicator(true),
		"driver_version", s.Driver.Version, "cuda_version", cudaVersion(s.Driver), "source", p.source())
	g.set("reading_timestamp_seconds", "When the reading was taken.", new(float64(s.Time.Unix())))
	for _, status := range statuses {
		g.set("status", "1 for the host's gpu_status.", indicator(s.Status == status), "status", string(status))
	}
	g.set("cards", "Cards, failed and missing ones too.", new(float64(len(s.Cards))))
	g.set("cards_offered", "Whole cards that the scheduler is told of.", new(float64(s.Offer.Cards)))
	g.set("share_offered_bytes", "The largest slice that a job can have.", new(float64(s.Offer.ShareBytes)))
	g.set("cards_idle", "Cards on which every job has been idle for idle_after.", render.Scaled(render.IdleCards(s), 1))
	g.set("refusals_total", "Jobs that the sensor has turned away.", render.Scaled(p.Refusals, 1))
	for i := range s.Cards {
		g.card(&s.Cards[i])
	}
	return g.write(w)
}

func (m metrics) card(c *sensor.Card) {
	set := func(name, help string, figure *float64, pairs ...string) {
		m.set("gpu_"+name, help, figure, append([]string{"gpu", strconv.Itoa(c.Index), "uuid", c.UUID}, pairs...)...)
	}
	set("info", "The card's identity.", indicator(true), "bus_id", c.BusID, "name", c.Name, "model", c.Model)
	for _, state := range states {
		set("state", "1 for the card's state.", indicator(c.State == state), "state", string(state))
	}
	set("warnings", "Warnings that show and check list for the card.", new(float64(len(c.Warnings))))
	set("utilization_ratio", "Fraction of the window in which a kernel ran.", ratio(c.Util))
	set("memory_utilization_ratio", "Fraction of the window in which memory was read or written.", ratio(c.MemUtil))
	memory := render.BytesOf(c.Memory)
	set("memory_total_bytes", "Memory.", render.Scaled(memory.Total, 1))
	set("memory_used_bytes", "Used memory, without the driver's reserve.", render.Scaled(memory.Used, 1))
	set("memory_free_bytes", "Free memory.", render.Scaled(memory.Free, 1))
	set("temperature_celsius", "Temperature.", render.Scaled(c.Celsius, 1))
	set("power_watts", "Power draw.", render.Watts(c))
	set("fan_ratio", "Fan speed, as a fraction of the top speed.", render.Scaled(c.FanPercent, 100))
	set("processes", "Compute processes.", render.Scaled(render.ComputeProcesses(c), 1))
	set("energy_joules_total", "Energy since the driver was loaded.", render.Scaled(c.Millijoules, 1000))
	set("ecc_errors_total", "Memory errors since the driver was loaded.", render.Scaled(c.Health.CorrectedECC, 1), "kind", "corrected")
	set("ecc_errors_total", "Memory errors since the driver was loaded.", render.Scaled(c.Health.UncorrectedECC, 1), "kind", "uncorrected")
	for code, count := range c.Xids {
		set("xids_total", "Xids since boot, or without the kernel's log since the sensor began.", new(float64(count.Total())), "xid", strconv.Itoa(code))
	}
	for _, t := range c.Tenants {
		// Prometheus has a label "job" of its own.
		labels := []string{"job_id", t.Job, "user", t.Owner, "mig_uuid", strings.TrimPrefix(t.UUID, c.UUID)}
		set("job_info", "A job that holds the card or an instance, or runs on it.", indicator(true), labels...)
		set("job_idle_seconds", "How long the job has been idle there, or 0 if that is less than idle_after.", seconds(t.Idle), labels...)
	}
	if c.MIG {
		set("mig_instances", "The card's MIG instances.", new(float64(len(c.Instances))))
	}
	for _, in := range c.Instances {
		memory := render.BytesOf(in.Memory)
		set("mig_free", "1 if the MIG instance is free.", indicator(in.State == sensor.Free), "mig_uuid", in.UUID, "profile", in.Profile)
		set("mig_memory_total_bytes", "The MIG instance's memory.", render.Scaled(memory.Total, 1), "mig_uuid", in.UUID, "profile", in.Profile)
		set("mig_memory_used_bytes", "The MIG instance's used memory.", render.Scaled(memory.Used, 1), "mig_uuid", in.UUID, "profile", in.Profile)
	}
}

// ratio goes by way of tenths of a percent, so that 30.1 gives 0.301 and no tail of digits.
func ratio(percent *float64) *float64 {
	if percent == nil {
		return nil
	}
	return new(math.Round(*percent*10) / 1000)
}
