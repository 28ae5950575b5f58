package jsv

import (
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
	"gpusensor/format/loadvalue"
)

// MayWantGPU tells from the names alone, so that other jobs cost qmaster nothing. aliases are those that do not begin with gpu.
func (s Submission) MayWantGPU(aliases []string) bool {
	return slices.ContainsFunc(strings.Split(strings.Join([]string{s.Hard, s.Soft, s.Master, s.Slave}, ","), ","), func(item string) bool {
		name, _, _ := strings.Cut(item, "=")
		return strings.HasPrefix(name, "gpu") || name != "" && slices.Contains(aliases, name)
	})
}

// Check rejects a request that no host could ever serve. When in doubt it accepts, since admission has the last word.
func Check(s Submission, ge *sge.Cell, names loadvalue.Options) (r Result) {
	cell, err := why.Open(ge, names)
	if err != nil {
		return r
	}
	if soft := cell.Ours(cell.Complexes.Requests(s.Soft)); len(soft) > 0 {
		r.Warnings = append(r.Warnings, "soft requests for GPUs are ignored when cards are granted: "+why.Text(soft))
	}
	requests := cell.Complexes.Requests
	scoped := append(sge.MasterScope.Of(requests(s.Master)), sge.SlaveScope.Of(requests(s.Slave))...)
	s.Resources = append(requests(s.Hard), scoped...)
	if len(cell.Ours(s.Resources)) == 0 || cell.ReadBriefly() != nil {
		return r
	}
	if corrections := cell.Corrections(s.Job); len(corrections) > 0 {
		items := slices.DeleteFunc(strings.Split(s.Hard, ","), func(item string) bool { return len(why.Corrected(requests(item), corrections)) == len(corrections) })
		r.Hard, s.Resources = strings.Join(append(items, sge.JoinRequests(corrections)), ","), why.Corrected(s.Resources, corrections)
	}
	if v, err := cell.Judge(s.Job); err == nil && v.Never != "" {
		r.Reject = v.String()
	}
	return r
}
