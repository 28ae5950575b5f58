package setup

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

// reported returns the definitions of what a host's sensor reports. Its own settings may differ from the cell's.
func (p *planner) reported(h *host) (complexes []format.Complex) {
	capacity := h.capacity()
	for _, v := range h.load {
		c, known := format.Lookup(v.Name, p.names.Consumable)
		_, isModel := format.ModelIn(v.Name)
		_, isProfile := format.ProfileIn(v.Name)
		switch inCapacity := capacity.Get(v.Name) != ""; {
		case h.status() == "", (isModel || isProfile) && !inCapacity && v.Name != p.names.Consumable: // another sensor's
		case known:
			complexes = append(complexes, c)
		case inCapacity:
			c, _ = format.Lookup(v.Name, v.Name)
			complexes = append(complexes, c)
		}
	}
	return complexes
}

// needed returns every complex that the hosts call for, by name.
func (p *planner) needed(hosts []*host) map[string]format.Complex {
	needed, cards := map[string]format.Complex{}, 0
	for _, h := range hosts {
		for _, c := range p.reported(h) {
			needed[c.Name] = c
		}
		total, _ := strconv.Atoi(h.load.Get("gpu_total"))
		cards = max(cards, min(total, sensor.MaxCards))
	}
	for _, c := range format.Complexes(p.names, cards, nil) {
		needed[c.Name] = c
	}
	return needed
}

// foreseen adds to needed the names in the cell that a host may yet report, so that a clash stops the run before any change.
func (p *planner) foreseen(needed map[string]format.Complex) map[string]format.Complex {
	first := format.Complexes(p.names, 1, nil)
	for _, row := range p.site.complexes.Rows {
		for _, name := range strings.Fields(row.Value)[:gridengine.ColumnType] {
			_, isProfile := format.ProfileIn(name)
			if isProfile || format.SurelyModel(name) || slices.ContainsFunc(first, func(c format.Complex) bool { return format.General(c.Name) == format.General(name) }) {
				needed[name], _ = format.Lookup(name, p.names.Consumable)
			}
		}
	}
	return needed
}

// misfit says why an existing definition cannot stand for c, or returns "".
func (p *planner) misfit(c format.Complex, row string) string {
	columns := strings.Fields(row)
	class := strings.NewReplacer("DOUBLE", "INT", "RESTRING", "STRING", "CSTRING", "STRING")
	have, want := class.Replace(columns[gridengine.ColumnType]), class.Replace(c.Type)
	if have == "RSMAP" && c.Name == p.names.Consumable {
		have = want
	}
	consumable := columns[gridengine.ColumnConsumable] != "NO"
	switch {
	case c.Legacy && (have == want || have != "STRING" && want != "STRING"):
		return "" // the site's jobs rely on its own definition
	case have != want:
		return fmt.Sprintf("its type is %s, not %s", columns[gridengine.ColumnType], c.Type)
	case columns[gridengine.ColumnRelop] != c.Relop:
		return fmt.Sprintf("its relop is %s, not %s", columns[gridengine.ColumnRelop], c.Relop)
	case c.Consumable && !consumable:
		return "it is not consumable"
	case c.Name == format.PerSlotName && columns[gridengine.ColumnConsumable] != "YES":
		return "it does not count for each slot"
	case !c.Consumable && consumable:
		return "it is consumable"
	case c.Consumable && columns[gridengine.ColumnRequestable] == "NO":
		return "it is not requestable"
	}
	return ""
}

func (p *planner) wayOut(c format.Complex) string {
	way := fmt.Sprintf("run qconf -mc and rename it, or make it: %s", strings.Join(c.Columns(), " "))
	if c.Name == p.names.Consumable {
		way += `; or set consumable = "ngpus" in the settings file`
	}
	return way
}

func (p *planner) wantComplexes(want values, needed map[string]format.Complex) error {
	shortcuts := map[string]string{}
	for _, row := range p.site.complexes.Rows {
		shortcuts[strings.Fields(row.Value)[gridengine.ColumnShortcut]] = row.Name
	}
	var clashes []error
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		c, at := needed[name], address{kindComplex, "", name}
		switch row := p.site.values[at]; {
		case row != "" && p.misfit(c, row) != "":
			clashes = append(clashes, fmt.Errorf("the cell's complex %s does not suit: %s.\nWay out: %s", name, p.misfit(c, row), p.wayOut(c)))
		case row != "":
		case shortcuts[name] != "":
			clashes = append(clashes, fmt.Errorf("the name %s is the shortcut of the cell's complex %s.\nWay out: change the shortcut with qconf -mc, "+
				"or, if that complex counts GPUs, set consumable = %q in the settings file", name, shortcuts[name], shortcuts[name]))
		default:
			want[at] = p.site.complexes.Complete(c.Columns())
		}
	}
	return errors.Join(clashes...)
}
