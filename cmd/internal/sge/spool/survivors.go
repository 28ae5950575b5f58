package spool

import (
	"cmp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// holding is a grant in memory, where it lasts for as long as any process of its run does.
type holding struct {
	state.Holding
	ended     bool
	survivors []shepherd // once it has ended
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

// SetAside returns the grants that hang on the scheduler's word alone: their job's script runs elsewhere, and no task here.
func (r *Reader) SetAside() (holdings []state.Holding) {
	for _, h := range r.holdings {
		if !h.ended && h.Shepherd == 0 && len(r.known[h.Job].tasks) == 0 {
			holdings = append(holdings, h.Holding)
		}
	}
	return holdings
}

// Release ends such a grant, unless a task has come meanwhile.
func (r *Reader) Release(t Task, serial int64) error {
	at := slices.IndexFunc(r.holdings, func(h holding) bool { return h.Job == t.Name && h.Serial == serial && h.Shepherd == 0 })
	if at < 0 || slices.ContainsFunc(t.parts()[1:], func(part Task) bool { return part.shepherd().runs() }) {
		return nil
	}
	if err := t.revoke(); err != nil {
		return err
	}
	r.holdings[at].ended = true
	delete(r.known, t.Name)
	return nil
}

func (h *holding) belongsTo(j job) bool {
	return !h.ended && h.Job == j.ID && h.Shepherd == j.shepherd.PID && (j.Serial == 0 || j.Serial == h.Serial)
}

// hold remembers a live job's grant, or gives it back one whose file has been lost.
func (r *Reader) hold(j *job) {
	at := slices.IndexFunc(r.holdings, func(h holding) bool { return h.belongsTo(*j) })
	if j.Grant == nil || len(j.Grant.Devices) == 0 {
		if at >= 0 {
			j.Grant, j.Serial = new(r.holdings[at].Grant), r.holdings[at].Serial
		}
		return
	}
	if at < 0 {
		at, r.holdings = len(r.holdings), append(r.holdings, holding{})
	}
	h := &r.holdings[at]
	h.Holding = state.Holding{
		Job: j.ID, Serial: j.Serial, Grant: *j.Grant, Info: j.Info, Shepherd: j.shepherd.PID, Since: cmp.Or(j.since, j.shepherd.Started), Mark: j.mark,
		Groups: union(h.Groups, j.Groups, []uint32{j.firstGroup}), Scopes: union(h.Scopes, j.Scopes), Fences: union(h.Fences, j.Fences),
	}
	j.Fences = h.Fences
}

// union leaves out the zero value.
func union[T cmp.Ordered](lists ...[]T) []T {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
	return slices.DeleteFunc(all, func(item T) bool { return item == *new(T) })
}

// outlived returns the runs that have ended but left a process, and forgets the others that have ended.
func (r *Reader) outlived(spool string, live []job) (jobs []sensor.Job) {
	var kept []holding
	for _, h := range r.holdings {
		if h.ended = !slices.ContainsFunc(live, h.belongsTo); h.ended {
			h.findSurvivors(spool, live)
			if len(h.survivors) == 0 {
				continue
			}
			jobs = append(jobs, sensor.Job{
				ID: h.Job, Serial: h.Serial, Groups: h.Groups, Scopes: h.Scopes, Fences: h.Fences, Grant: new(h.Grant), Survivor: h.survivors[0].PID, Info: h.Info,
			})
		}
		kept = append(kept, h)
	}
	r.holdings = kept
	return jobs
}

// findSurvivors searches only when it knows of none, since those may have left children. A process that forks and ends
// during the search can hide its child from one pass, so it goes on until a pass has met none that it cannot read.
func (h *holding) findSurvivors(spool string, live []job) {
	const mostPasses = 3
	others := func(process shepherd) bool {
		return !process.alive() || slices.ContainsFunc(live, func(j job) bool { return j.mayOwn(process) })
	}
	h.survivors = slices.DeleteFunc(h.survivors, others)
	seen := map[int]bool{}
	for pass, missed := 0, true; pass < mostPasses && missed && len(h.survivors) == 0; pass++ {
		missed = false
		for _, pid := range proc.Since(h.Mark) {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			if stat, ok := proc.ReadStat(pid); ok && stat.Started < h.Since {
				continue
			}
			marked := h.marks(pid)
			switch stat, ok := proc.ReadStat(pid); {
			case !ok, stat.Zombie:
				missed = true
			case stat.Started >= h.Since && (marked || h.isShepherd(spool, pid, stat)) && !others(shepherd{pid, stat.Started}):
				h.survivors = append(h.survivors, shepherd{pid, stat.Started})
			}
		}
	}
}

// marks reports whether a process has one of the run's groups, or is in one of its scopes or fences.
func (h *holding) marks(pid int) bool {
	if _, groups := proc.Credentials(pid); slices.ContainsFunc(groups, func(gid uint32) bool { return slices.Contains(h.Groups, gid) }) {
		return true
	}
	scope, fence := proc.Cgroups(pid)
	// An adopted login loses the cards instead.
	return slices.Contains(h.Scopes, scope) || slices.Contains(h.Fences, fence) && !strings.HasPrefix(fence, LoginPrefix)
}

// isShepherd covers a task's shepherd, and a shepherd's child that has yet to get its group.
func (h *holding) isShepherd(spool string, pid int, stat proc.Stat) bool {
	if !namedShepherd(stat) {
		return false
	}
	uid, _ := proc.Credentials(pid)
	_, below, found := strings.Cut(strings.TrimSuffix(proc.WorkingDir(pid), " (deleted)")+"/", spool+"/"+jobsDir+"/")
	return found && strings.HasPrefix(below, h.Job+"/") && uid != nil && *uid == 0
}

func namedShepherd(stat proc.Stat) bool { return strings.HasPrefix(stat.Command, "sge_shepherd") }

// mayOwn goes by age as well, since execd gives a group out again, at once after a restart, and a requeued job has the same scope and directory.
func (j job) mayOwn(process shepherd) bool {
	if slices.ContainsFunc(append(proc.Tree{}.Ancestors(process.PID), process.PID), func(pid int) bool { return slices.Contains(j.tasks, pid) }) {
		return true
	}
	_, groups := proc.Credentials(process.PID)
	sameGroup := slices.ContainsFunc(groups, func(gid uint32) bool { return slices.Contains(j.Groups, gid) })
	if scope, _ := proc.Cgroups(process.PID); !sameGroup && !slices.Contains(j.Scopes, scope) {
		return false
	}
	return slices.ContainsFunc(j.tasks, func(pid int) bool {
		stat, _ := proc.ReadStat(pid)
		return stat.Started <= process.Started
	})
}
