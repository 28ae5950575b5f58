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

// WriteTable prints a row for each card, and then the totals.
func (inv Inventory) WriteTable(w io.Writer) error {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tGPU\tMODEL\tSTATE\tUTIL\tFREE MEMORY\tHOST STATUS\tJOBS\tUSERS\tIDLE")
	for _, c := range inv.Cards {
		index, util, free, idle := "-", "-", "-", ""
		if c.Index != nil {
			index = strconv.Itoa(*c.Index)
		}
		if c.Util != nil {
			util = fmt.Sprintf("%.0f%%", *c.Util)
		}
		if c.FreeBytes != nil {
			free = fmt.Sprintf("%.1f GiB", float64(*c.FreeBytes)/(1<<30))
		}
		if c.IdleSeconds != nil {
			idle = format.Span(time.Duration(*c.IdleSeconds) * time.Second)
		}
		fmt.Fprintln(table, strings.Join([]string{
			c.Host, index, cmp.Or(c.Model, "-"), cmp.Or(c.State, "-"), util, free, c.Status, strings.Join(c.Jobs, ","), strings.Join(c.Users, ","), idle,
		}, "\t"))
	}
	fmt.Fprintln(table, "\nMODEL\tCARDS\tSTATES")
	for _, t := range inv.Totals {
		var states []string
		for _, state := range slices.Sorted(maps.Keys(t.ByState)) {
			states = append(states, fmt.Sprintf("%d %s", t.ByState[state], state))
		}
		fmt.Fprintf(table, "%s\t%d\t%s\n", cmp.Or(t.Model, "-"), t.Cards, strings.Join(states, ", "))
	}
	out, err := bufio.NewWriter(w), table.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return cmp.Or(err, out.Flush())
}
