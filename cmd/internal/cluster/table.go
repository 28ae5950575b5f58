package cluster

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/format"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// WriteTable prints a row for each card, and then the totals.
func (inv Inventory) WriteTable(w io.Writer) error {
	var t format.Sheet
	t.Table([]string{"HOST", "GPU", "MODEL", "STATE", "UTIL", "FREE MEMORY", "HOST STATUS", "JOBS", "USERS", "IDLE", "NOTES"},
		format.Fold("NOTES", ""), format.ShortHosts(), format.Fold("HOST STATUS", "the host is ", string(sensor.OK), string(sensor.Degraded), Silent),
		format.Drop("FREE MEMORY"), format.Fold("JOBS", "job "), format.Fold("USERS", "held by "))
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
		t.Row(c.Host, index, cmp.Or(c.Model, "-"), cmp.Or(c.State, "-"), util, gibibytes(c.FreeBytes), c.Status,
			strings.Join(c.Jobs, ","), strings.Join(c.Users, ","), idle, notes(c.MIG, c.RoomBytes, c.Reason))
	}
	t.Text("")
	t.Table([]string{"MODEL", "CARDS", "STATES"}, format.Fold("STATES", ""))
	for _, total := range inv.Totals {
		t.Row(cmp.Or(total.Model, "-"), strconv.Itoa(total.Cards), Counts(total.ByState))
	}
	return t.Print(w)
}

func gibibytes(bytes *uint64) string {
	if bytes == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f GiB", float64(*bytes)/sensor.Gibibyte)
}

// Counts lists how many there are of each.
func Counts(byName map[string]int) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		items = append(items, fmt.Sprintf("%d %s", byName[name], name))
	}
	return strings.Join(items, ", ")
}

func notes(instances []loadvalue.Profile, room *uint64, reason string) string {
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
