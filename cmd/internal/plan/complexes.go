package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// Reported returns the definitions of what a host's sensor reports. Its own settings may differ from the cell's.
func (p *Planner) Reported(h *Host) (complexes []loadvalue.Complex) {
	capacity := h.Capacity()
	for _, v := range h.Load {
		c, known := loadvalue.Lookup(v.Name, p.Names.Consumable)
		_, isModel := loadvalue.ModelIn(v.Name)
		_, isProfile := loadvalue.ProfileIn(v.Name)
		switch inCapacity := capacity.Get(v.Name) != ""; {
		case h.Status() == "", (isModel || isProfile) && !inCapacity && v.Name != p.Names.Consumable: // another sensor's
		case known:
			complexes = append(complexes, c)
		case inCapacity:
			c, _ = loadvalue.Lookup(v.Name, v.Name)
			complexes = append(complexes, c)
		}
	}
	return complexes
}

// needed returns every complex that the hosts call for, by name.
func (p *Planner) needed(hosts []*Host) map[string]loadvalue.Complex {
	needed, cards := map[string]loadvalue.Complex{}, 0
	for _, h := range hosts {
		for _, c := range p.Reported(h) {
			needed[c.Name] = c
		}
		total, _ := strconv.Atoi(h.Load.Get("gpu_total"))
		cards = max(cards, min(total, sensor.MaxCards))
	}
	for _, c := range loadvalue.Complexes(p.Names, cards, nil) {
		needed[c.Name] = c
	}
	return needed
}

// foreseen adds to needed the names in the cell that a host may yet report, so that a clash stops the run before any change.
func (p *Planner) foreseen(needed map[string]loadvalue.Complex) map[string]loadvalue.Complex {
	first := loadvalue.Complexes(p.Names, 1, nil)
	for _, row := range p.Site.Complexes.Rows {
		for _, name := range strings.Fields(row.Value)[:sge.ColumnType] {
			_, isProfile := loadvalue.ProfileIn(name)
			if isProfile || loadvalue.SurelyModel(name) || slices.ContainsFunc(first, func(c loadvalue.Complex) bool { return loadvalue.General(c.Name) == loadvalue.General(name) }) {
				needed[name], _ = loadvalue.Lookup(name, p.Names.Consumable)
			}
		}
	}
	return needed
}

// Misfit says why an existing definition cannot stand for c, or returns "".
func (p *Planner) Misfit(c loadvalue.Complex, row string) string {
	columns := strings.Fields(row)
	class := strings.NewReplacer("DOUBLE", "INT", "RESTRING", "STRING", "CSTRING", "STRING")
	have, want := class.Replace(columns[sge.ColumnType]), class.Replace(c.Type)
	if have == "RSMAP" && c.Name == p.Names.Consumable {
		have = want
	}
	consumable := columns[sge.ColumnConsumable] != "NO"
	switch {
	case columns[sge.ColumnRequestable] == "FORCED" && !c.MayOmit():
		return "it is FORCED, so each host that reports it would take no other job"
	case c.Legacy && (have == want || have != "STRING" && want != "STRING"):
		return "" // the site's jobs rely on its own definition
	case have != want:
		return fmt.Sprintf("its type is %s, not %s", columns[sge.ColumnType], c.Type)
	case columns[sge.ColumnRelop] != c.Relop:
		return fmt.Sprintf("its relop is %s, not %s", columns[sge.ColumnRelop], c.Relop)
	case c.Consumable && !consumable:
		return "it is not consumable"
	case c.Name == loadvalue.PerSlotName && columns[sge.ColumnConsumable] != "YES":
		return "it does not count for each slot"
	case !c.Consumable && consumable:
		return "it is consumable"
	case c.Consumable && columns[sge.ColumnRequestable] == "NO":
		return "it is not requestable"
	}
	return ""
}

// WayOut says what to do about a Misfit.
func (p *Planner) WayOut(c loadvalue.Complex) string {
	way := fmt.Sprintf("run qconf -mc and rename it, or make it: %s", strings.Join(c.Columns(), " "))
	if c.Name == p.Names.Consumable {
		way += `; or set consumable = "ngpus" in the settings file`
	}
	return way
}

func (p *Planner) wantComplexes(want Values, needed map[string]loadvalue.Complex) error {
	shortcuts := map[string]string{}
	for _, row := range p.Site.Complexes.Rows {
		shortcuts[strings.Fields(row.Value)[sge.ColumnShortcut]] = row.Name
	}
	var clashes []error
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		c, at := needed[name], ComplexAt(name)
		switch row := p.Site.Values[at]; {
		case row != "" && p.Misfit(c, row) != "":
			clashes = append(clashes, fmt.Errorf("the cell's complex %s does not suit: %s.\nWay out: %s", name, p.Misfit(c, row), p.WayOut(c)))
		case row != "" && c.Type == "CSTRING" && strings.Fields(row)[sge.ColumnType] != c.Type:
			columns := strings.Fields(row)
			columns[sge.ColumnType] = c.Type
			want[at] = strings.Join(columns, " ")
		case row != "":
		case shortcuts[name] != "":
			clashes = append(clashes, fmt.Errorf("the name %s is the shortcut of the cell's complex %s.\nWay out: change the shortcut with qconf -mc, "+
				"or, if that complex counts GPUs, set consumable = %q in the settings file", name, shortcuts[name], shortcuts[name]))
		default:
			want[at] = p.Site.Complexes.Complete(c.Columns())
		}
	}
	return errors.Join(clashes...)
}
