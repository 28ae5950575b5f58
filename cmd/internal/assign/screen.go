package assign

import (
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/format"
)

// NewScreen finds the consumables that stand for GPUs among a cell's complexes.
func NewScreen(complexes gridengine.Complexes, names format.Options) spool.Screen {
	s := spool.Screen{Names: []string{shareName}, Hides: names.Consumable != ""}
	if s.Hides {
		s.Names = append(s.Names, names.Consumable)
	}
	for _, row := range complexes.Rows {
		_, isModel := format.ModelIn(row.Name)
		_, isProfile := format.ProfileIn(row.Name)
		if strings.Fields(row.Value)[gridengine.ColumnConsumable] != "NO" && (isModel || isProfile || isCount(row.Name, names)) {
			s.Names = append(s.Names, row.Name)
		}
	}
	slices.Sort(s.Names)
	s.Names = slices.Compact(s.Names)
	s.Defaults = asksFor(complexes.Defaults(), s.Names)
	return s
}

func asksFor(resources []gridengine.Resource, names []string) bool {
	return slices.ContainsFunc(resources, func(r gridengine.Resource) bool { return r.Number != 0 && slices.Contains(names, r.Name) })
}

// withDefaults adds the defaults of the consumables that a job does not name.
func withDefaults(resources []gridengine.Resource, complexes gridengine.Complexes) []gridengine.Resource {
	for _, d := range complexes.Defaults() {
		if !slices.ContainsFunc(resources, func(r gridengine.Resource) bool { return r.Name == d.Name }) {
			resources = append(resources, d)
		}
	}
	return resources
}
