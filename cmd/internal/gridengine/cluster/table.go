package cluster

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"gpusensor/format"
)

const gibibyte = 1 << 30

// table aligns its rows, which may end in empty cells.
type table struct{ text strings.Builder }

func (t *table) row(cells ...string) { t.text.WriteString(strings.Join(cells, "\t") + "\n") }

func (t *table) write(w io.Writer) error {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprint(columns, t.text.String())
	out, err := bufio.NewWriter(w), columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return cmp.Or(err, out.Flush())
}

// WriteTable prints a row for each card, and then the totals.
func (inv Inventory) WriteTable(w io.Writer) error {
	var t table
	t.row("HOST", "GPU", "MODEL", "STATE", "UTIL", "FREE MEMORY", "HOST STATUS", "JOBS", "USERS", "IDLE", "NOTES")
	for _, c := range inv.Cards {
		index, util, idle := "-", "-", ""
		if c.Index != nil {
			index = strconv.Itoa(*c.Index)
		}
		if c.Util != nil {
			util = fmt.Sprintf("%.0f%%", *c.Util)
		}
		if c.IdleSeconds != nil {
			idle = format.Span(time.Duration(*c.IdleSeconds) * time.Second)
		}
		t.row(c.Host, index, cmp.Or(c.Model, "-"), cmp.Or(c.State, "-"), util, gibibytes(c.FreeBytes), c.Status,
			strings.Join(c.Jobs, ","), strings.Join(c.Users, ","), idle, notes(c.MIG, c.RoomBytes, c.Reason))
	}
	t.row()
	t.row("MODEL", "CARDS", "STATES")
	for _, total := range inv.Totals {
		t.row(cmp.Or(total.Model, "-"), strconv.Itoa(total.Cards), counts(total.ByState))
	}
	return t.write(w)
}

func gibibytes(bytes *uint64) string {
	if bytes == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f GiB", float64(*bytes)/gibibyte)
}

func counts(byName map[string]int) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		items = append(items, fmt.Sprintf("%d %s", byName[name], name))
	}
	return strings.Join(items, ", ")
}

func notes(instances []format.Profile, room *uint64, reason string) string {
	var all []string
	for _, p := range instances {
		all = append(all, fmt.Sprintf("%d of %d %s free", p.Free, p.Total, p.Name))
	}
	if room != nil && *room > 0 {
		all = append(all, "room for a share of "+gibibytes(room))
	}
	if reason != "" {
		all = append(all, reason)
	}
	return strings.Join(all, "; ")
}

// Some joins the first few items, and counts the rest.
func Some(items []string, separator string) string {
	const most = 4
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most-1], separator), len(items)-most+1)
	}
	return strings.Join(items, separator)
}
