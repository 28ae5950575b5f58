package spool

import (
	"cmp"
	"slices"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// holding is a grant in memory, where it lasts for as long as any process of its job does.
type holding struct {
	state.Holding
	survivors []shepherd // once the job has ended
}

// Recall takes up the grants of an earlier reader.
func (r *Reader) Recall(holdings []state.Holding) {
	for _, h := range holdings {
		r.holdings = append(r.holdings, holding{Holding: h})
	}
}

// Holdings returns the grants that last.
func (r *Reader) Holdings() (holdings []state.Holding) {
	for _, h := range r.holdings {
		holdings = append(holdings, h.Holding)
	}
	return holdings
}

// Processes returns those on which the grants hang.
func (r *Reader) Processes() (pids []int) {
	for _, h := range r.holdings {
		if len(h.survivors) > 0 {
			pids = append(pids, h.survivors[0].PID)
		} else if h.Shepherd > 0 {
			pids = append(pids, h.Shepherd)
		}
	}
	return pids
}

func (h *holding) belongsTo(j job) bool { return h.Job == j.ID && h.Shepherd == j.shepherd.PID }

// hold remembers a live job's grant, or gives it back one whose file has been lost.
func (r *Reader) hold(j *job) {
	at := slices.IndexFunc(r.holdings, func(h holding) bool { return h.belongsTo(*j) })
	if j.Grant == nil || len(j.Grant.Devices) == 0 {
		if at >= 0 {
			j.Grant = new(r.holdings[at].Grant)
		}
		return
	}
	if at < 0 {
		at, r.holdings = len(r.holdings), append(r.holdings, holding{})
	}
	h := &r.holdings[at]
	h.Holding = state.Holding{
		Job: j.ID, Grant: *j.Grant, Info: j.Info, Shepherd: j.shepherd.PID, Since: cmp.Or(j.since, j.shepherd.Started),
		Groups: union(h.Groups, j.Groups, []uint32{j.firstGroup}), Scopes: union(h.Scopes, j.Scopes),
	}
}

// union leaves out the zero value.
func union[T cmp.Ordered](lists ...[]T) []T {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
	return slices.DeleteFunc(all, func(item T) bool { return item == *new(T) })
}

// outlived returns the jobs that have ended but left a process, and forgets the others that have ended.
func (r *Reader) outlived(live []job) (jobs []sensor.Job) {
	var kept []holding
	for _, h := range r.holdings {
		if !slices.ContainsFunc(live, h.belongsTo) {
			h.findSurvivors(live)
			if len(h.survivors) == 0 {
				continue
			}
			jobs = append(jobs, sensor.Job{ID: h.Job, Groups: h.Groups, Scopes: h.Scopes, Grant: new(h.Grant), Survivor: h.survivors[0].PID, Info: h.Info})
		}
		kept = append(kept, h)
	}
	r.holdings = kept
	return jobs
}

// findSurvivors searches all processes only when it knows of none, since those may have left children.
func (h *holding) findSurvivors(live []job) {
	h.survivors = slices.DeleteFunc(h.survivors, func(s shepherd) bool { return !s.alive() })
	if len(h.survivors) > 0 {
		return
	}
	for _, pid := range proc.Find(h.Groups, h.Scopes) {
		stat, ok := proc.ReadStat(pid)
		process := shepherd{pid, stat.Started}
		if ok && !stat.Zombie && stat.Started >= h.Since && !slices.ContainsFunc(live, func(j job) bool { return j.mayOwn(process) }) {
			h.survivors = append(h.survivors, process)
		}
	}
}

// mayOwn goes by age as well, since execd gives a group out again, at once after a restart, and a requeued job has the same scope.
func (j job) mayOwn(process shepherd) bool {
	_, groups := proc.Credentials(process.PID)
	sameGroup := slices.ContainsFunc(groups, func(gid uint32) bool { return slices.Contains(j.Groups, gid) })
	if !sameGroup && !slices.Contains(j.Scopes, proc.Scope(process.PID)) {
		return false
	}
	return slices.ContainsFunc(j.tasks, func(pid int) bool {
		stat, _ := proc.ReadStat(pid)
		return stat.Started <= process.Started
	})
}
