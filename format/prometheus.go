package format

import (
	"io"
	"math"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"gpusensor/sensor"
)

var statuses = []sensor.Status{
	sensor.OK, sensor.Degraded, sensor.NoGPU, sensor.NoDriver, sensor.DriverMismatch,
	sensor.Hung, sensor.Crashed, sensor.Starting, sensor.Paused, sensor.BadConfig,
}

// gauges collects metrics, each of which is defined by its first use.
type gauges struct {
	*prometheus.Registry
	byName map[string]*prometheus.GaugeVec
}

// set takes labels as pairs of name and value, and leaves an unknown figure out.
func (g gauges) set(name, help string, figure *float64, pairs ...string) {
	if figure == nil {
		return
	}
	var names, labels []string
	for i := 0; i < len(pairs); i += 2 {
		names, labels = append(names, pairs[i]), append(labels, Printable(pairs[i+1]))
	}
	if g.byName[name] == nil {
		g.byName[name] = prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "gpusensor", Name: name, Help: help}, names)
		g.MustRegister(g.byName[name])
	}
	g.byName[name].WithLabelValues(labels...).Set(*figure)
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
	g := gauges{prometheus.NewRegistry(), map[string]*prometheus.GaugeVec{}}
	g.set("info", "The driver, and whether the reading is the sensor's or a probe.", indicator(true),
		"driver_version", s.Driver.Version, "cuda_version", cudaVersion(s.Driver), "source", p.source())
	g.set("reading_timestamp_seconds", "When the reading was taken.", new(float64(s.Time.Unix())))
	for _, status := range statuses {
		g.set("status", "1 for the host's gpu_status.", indicator(s.Status == status), "status", string(status))
	}
	g.set("cards", "Cards, failed and missing ones too.", new(float64(len(s.Cards))))
	g.set("cards_offered", "Whole cards that the scheduler is told of.", new(float64(s.Offer.Cards)))
	g.set("share_offered_bytes", "The largest slice that a job can have.", new(float64(s.Offer.ShareBytes)))
	for i := range s.Cards {
		g.card(&s.Cards[i])
	}

	families, err := g.Gather()
	for _, family := range families {
		if err == nil {
			_, err = expfmt.MetricFamilyToText(w, family)
		}
	}
	return err
}

func (g gauges) card(c *sensor.Card) {
	set := func(name, help string, figure *float64, pairs ...string) {
		g.set("gpu_"+name, help, figure, append([]string{"gpu", strconv.Itoa(c.Index), "uuid", c.UUID}, pairs...)...)
	}
	set("info", "The card's identity.", indicator(true), "bus_id", c.BusID, "name", c.Name, "model", c.Model)
	for _, state := range states {
		set("state", "1 for the card's state.", indicator(c.State == state), "state", string(state))
	}
	set("warnings", "Warnings that show and check list for the card.", new(float64(len(c.Warnings))))
	set("utilization_ratio", "Share of the window in which a kernel ran.", ratio(c.Util))
	set("memory_utilization_ratio", "Share of the window in which memory was read or written.", ratio(c.MemUtil))
	m := bytesOf(c.Memory)
	set("memory_total_bytes", "Memory.", scaled(m.Total, 1))
	set("memory_used_bytes", "Used memory, without the driver's reserve.", scaled(m.Used, 1))
	set("memory_free_bytes", "Free memory.", scaled(m.Free, 1))
	set("temperature_celsius", "Temperature.", scaled(c.Celsius, 1))
	set("power_watts", "Power draw.", watts(c))
	set("fan_ratio", "Fan speed, as a share of the top speed.", scaled(c.FanPercent, 100))
	set("processes", "Compute processes.", scaled(computeProcesses(c), 1))
	for _, in := range c.Instances {
		m := bytesOf(in.Memory)
		set("mig_free", "1 if the MIG instance is free.", indicator(in.State == sensor.Free), "mig_uuid", in.UUID, "profile", in.Profile)
		set("mig_memory_total_bytes", "The MIG instance's memory.", scaled(m.Total, 1), "mig_uuid", in.UUID, "profile", in.Profile)
		set("mig_memory_used_bytes", "The MIG instance's used memory.", scaled(m.Used, 1), "mig_uuid", in.UUID, "profile", in.Profile)
	}
}

// ratio goes by way of tenths of a percent, so that 30.1 gives 0.301 and no tail of digits.
func ratio(percent *float64) *float64 {
	if percent == nil {
		return nil
	}
	return new(math.Round(*percent*10) / 1000)
}
