package sensor

// jobIndex finds the job that a process belongs to.
type jobIndex struct {
	byGroup    map[uint32]*Job
	byScope    map[string]*Job
	byFence    map[string]*Job
	byShepherd map[int]*Job
}

func newJobIndex(jobs []Job) jobIndex {
	index := jobIndex{map[uint32]*Job{}, map[string]*Job{}, map[string]*Job{}, map[int]*Job{}}
	for i := range jobs {
		job := &jobs[i]
		enter(index.byGroup, job.Groups, job)
		enter(index.byScope, job.Scopes, job)
		enter(index.byFence, job.Fences, job)
		enter(index.byShepherd, job.Shepherds, job)
	}
	return index
}

// enter prefers a live job, since an ended job's group or scope may have been given out again.
func enter[K comparable](index map[K]*Job, keys []K, job *Job) {
	for _, key := range keys {
		if job.Survivor == 0 || index[key] == nil {
			index[key] = job
		}
	}
}

func (index jobIndex) owner(p *Process) *Job {
	// These two come first, since a group may have been given out again.
	if job := index.byFence[p.Fence]; job != nil {
		return job
	}
	for _, pid := range p.Parents {
		if job := index.byShepherd[pid]; job != nil {
			return job
		}
	}
	for _, gid := range p.Groups {
		if job := index.byGroup[gid]; job != nil {
			return job
		}
	}
	return index.byScope[p.Scope]
}
