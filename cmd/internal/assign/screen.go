package assign

import (
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/format"
)

// NewScreen finds the consumables that stand for GPUs among a cell's complexes.
func NewScreen(complexes gridengine.Complexes, names format.Options) spool.Screen {
	s := spool.Screen{Names: []string{format.ShareName}, Consumable: names.Consumable}
	if s.Consumable != "" {
		s.Names = append(s.Names, names.Consumable, format.PerSlotName)
	}
	for _, row := range complexes.Rows {
		_, isModel := format.ModelIn(row.Name)
		_, isProfile := format.ProfileIn(row.Name)
		if strings.Fields(row.Value)[gridengine.ColumnConsumable] != "NO" && (isModel || isProfile || IsCount(row.Name, names)) {
			s.Names = append(s.Names, row.Name)
		}
	}
	slices.Sort(s.Names)
	s.Names = slices.Compact(s.Names)
	s.Defaults = asksFor(complexes.Defaults(), s.Names)
	return s
}

// BeforeName matches the byte before a name that is not just the end of a word, such as tf-gpu. On a fork
// whose job file is not known that could miss a request, so it decides only when qmaster cannot.
const BeforeName = `[^-_./[:alnum:]]`

// mayAsk searches execd's copy of the job, as the launcher does, for a name after that pattern.
func mayAsk(task spool.Task, s spool.Screen, before string) bool {
	file, err := task.JobFile()
	names := []string{`gpu_mig\.[^\x00]*`}
	for _, name := range s.Names {
		names = append(names, regexp.QuoteMeta(name))
	}
	return err != nil || s.Defaults || regexp.MustCompile(before+"("+strings.Join(names, "|")+`)\x00`).Match(file)
}

func asksFor(resources []gridengine.Resource, names []string) bool {
	return slices.ContainsFunc(resources, func(r gridengine.Resource) bool { return r.Number != 0 && slices.Contains(names, r.Name) })
}
