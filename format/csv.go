package format

import (
	"encoding/csv"
	"io"
	"strings"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

var cardColumns = []struct {
	name string
	read func(*sensor.Card) string
}{
	{"index", func(c *sensor.Card) string { return render.Whole(&c.Index) }},
	{"uuid", func(c *sensor.Card) string { return CSVText(c.UUID) }},
	{"bus_id", func(c *sensor.Card) string { return CSVText(c.BusID) }},
	{"name", func(c *sensor.Card) string { return CSVText(c.Name) }},
	{"model", func(c *sensor.Card) string { return c.Model }},
	{"state", func(c *sensor.Card) string { return string(c.State) }},
	{"reason", func(c *sensor.Card) string { return CSVText(c.Reason) }},
	{"warnings", func(c *sensor.Card) string { return CSVText(strings.Join(c.Warnings, " / ")) }},
	{"util_percent", func(c *sensor.Card) string { return render.OneDecimal(c.Util) }},
	{"memory_util_percent", func(c *sensor.Card) string { return render.OneDecimal(c.MemUtil) }},
	{"memory_total_bytes", render.MemTotal},
	{"memory_used_bytes", render.MemUsed},
	{"memory_free_bytes", render.MemFree},
	{"temperature_celsius", func(c *sensor.Card) string { return render.Whole(c.Celsius) }},
	{"power_watts", func(c *sensor.Card) string { return render.OneDecimal(render.Watts(c)) }},
	{"processes", func(c *sensor.Card) string { return render.Whole(render.ComputeProcesses(c)) }},
	{"jobs", func(c *sensor.Card) string {
		jobs := jobsOn(c.Standing, c.Usage)
		for _, in := range c.Instances {
			jobs = append(jobs, jobsOn(in.Standing, in.Usage)...)
		}
		return CSVText(strings.Join(jobs, " "))
	}},
}

// WriteCSV prints a row for each card. An unknown value is an empty field.
func WriteCSV(w io.Writer, p Page, header bool) error {
	var rows [][]string
	if header {
		row := []string{"timestamp", "host", "source", "status"}
		for _, column := range cardColumns {
			row = append(row, column.name)
		}
		rows = append(rows, row)
	}
	for i := range p.Snapshot.Cards {
		row := []string{p.timestamp(), p.Options.Host, p.source(), string(p.Snapshot.Status)}
		for _, column := range cardColumns {
			row = append(row, column.read(&p.Snapshot.Cards[i]))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// CSVText keeps a spreadsheet from taking text for a formula, also where it splits fields at semicolons.
func CSVText(text string) string {
	parts := strings.Split(render.Printable(text), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
