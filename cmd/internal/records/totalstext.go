package records

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format"
)

// WriteCSV prints each row. An unknown figure is an empty field.
func (t Totals) WriteCSV(w io.Writer) error {
	field := func(x *float64) string {
		if x == nil {
			return ""
		}
		return strconv.FormatFloat(*x, 'f', -1, 64)
	}
	lines := [][]string{append(t.keyNames(), "jobs", "gpu_hours", "util_percent", "idle_gpu_hours", "energy_kwh")}
	if t.priced {
		lines[0] = append(lines[0], "cost", "unpriced_gpu_hours")
	}
	for _, r := range t.Rows {
		var line []string
		for _, value := range t.valuesOf(r) {
			line = append(line, format.CSVText(value))
		}
		line = append(line, strconv.Itoa(r.Jobs), r.GPUHours.String(), field(r.Util), field(r.IdleHours), field(r.KWh))
		if t.priced {
			line = append(line, r.costText(), r.Unpriced.String())
		}
		lines = append(lines, line)
	}
	return csv.NewWriter(w).WriteAll(lines)
}

func (r Row) costText() string {
	if r.Cost == nil {
		return ""
	}
	return r.Cost.String()
}

// WriteTable prints the totals for people.
func (t Totals) WriteTable(w io.Writer) error {
	period := fmt.Sprintf("from %s to %s", stamp(t.Since), stamp(t.Until))
	if len(t.Rows) == 0 {
		_, err := fmt.Fprintln(w, "no job has used a GPU", period)
		return err
	}
	table, total := new(format.Sheet), t.Total
	table.Text("GPU use "+period, "")
	heads := append(strings.Split(strings.ToUpper(t.By), ","), "JOBS", "GPU-HOURS", "UTILISATION", "IDLE HOURS", "KWH")
	if t.priced {
		heads = append(heads, "COST")
	}
	table.Table(heads, format.ShortHosts(), format.Shorten("UTILISATION", format.WithoutBar), format.Shorten("GPU-HOURS", format.WithoutBar),
		format.Drop("KWH"), format.Drop("UTILISATION"), format.Drop("IDLE HOURS"), format.Drop("JOBS"), format.Fold("QUEUE", "in "), format.Fold("HOST", "on "))
	for i, r := range append(slices.Clone(t.Rows), total) {
		cells := t.valuesOf(r)
		for j := range cells {
			if i < len(t.Rows) {
				cells[j] = cmp.Or(cells[j], "-")
			} else if j == 0 {
				cells[j] = "(all)"
			}
		}
		util, hours := "-", new(r.GPUHours.float())
		if r.Util != nil {
			util = fmt.Sprintf("%s %3.0f%%", format.Bar(*r.Util/100), *r.Util)
		}
		cells = append(cells, fmt.Sprintf("%*d", len(strconv.Itoa(total.Jobs)), r.Jobs), format.Bar(*hours/max(total.GPUHours.float(), 1e-9))+" "+aligned(hours, new(total.GPUHours.float())),
			util, aligned(r.IdleHours, total.IdleHours), aligned(r.KWh, total.KWh))
		if t.priced {
			cost := fmt.Sprintf("%*s", len(total.costText()), cmp.Or(r.costText(), "no rate"))
			if r.Cost != nil && r.Unpriced > 0 {
				cost += " +?"
			}
			cells = append(cells, cost)
		}
		table.Row(cells...)
	}
	return table.Print(w)
}

func aligned(x, largest *float64) string {
	return fmt.Sprintf("%*s", len(figure("%.2f", largest)), figure("%.2f", x))
}
