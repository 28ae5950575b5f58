package request

import (
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/format/loadvalue"
)

// Names finds the consumables that stand for GPUs among a cell's complexes.
func Names(complexes sge.Complexes, names loadvalue.Options) spool.GPUNames {
	s := spool.GPUNames{Names: []string{loadvalue.ShareName}, Consumable: names.Consumable}
	if s.Consumable != "" {
		s.Names = append(s.Names, names.Consumable, loadvalue.PerSlotName)
	}
	for _, row := range complexes.Rows {
		_, isModel := loadvalue.ModelIn(row.Name)
		_, isProfile := loadvalue.ProfileIn(row.Name)
		if strings.Fields(row.Value)[sge.ColumnConsumable] != "NO" && (isModel || isProfile || IsCount(row.Name, names)) {
			s.Names = append(s.Names, row.Name)
		}
	}
	slices.Sort(s.Names)
	s.Names = slices.Compact(s.Names)
	s.Defaults = AsksFor(complexes.Defaults(), s.Names)
	return s
}

// BeforeName matches the byte before a name that is not just the end of a word, such as tf-gpu or --device=gpu. On a fork
// whose job file is not known that could miss a request, so it decides only when qmaster cannot.
const BeforeName = `[^-_./=,:[:alnum:]]`

// MayAsk looks into execd's copy of the job. If it does not know the layout, it searches, as the launcher does, for a name after that pattern.
func MayAsk(task spool.Task, s spool.GPUNames, before string) bool {
	if requests, err := task.Requests(); err == nil {
		return s.Defaults || slices.ContainsFunc(requests, func(name string) bool {
			_, isProfile := loadvalue.ProfileIn(name)
			return isProfile || slices.Contains(s.Names, name)
		})
	}
	file, err := task.JobFile()
	names := []string{`gpu_mig\.[^\x00]*`}
	for _, name := range s.Names {
		names = append(names, regexp.QuoteMeta(name))
	}
	return err != nil || s.Defaults || regexp.MustCompile(before+"("+strings.Join(names, "|")+`)\x00`).Match(file)
}

// AsksFor reports whether a job wants some of one of the named resources.
func AsksFor(resources []sge.Resource, names []string) bool {
	return slices.ContainsFunc(resources, func(r sge.Resource) bool { return r.Number != 0 && slices.Contains(names, r.Name) })
}
