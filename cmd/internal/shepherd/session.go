package shepherd

import (
	"cmp"
	"os"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge/spool"
)

// SessionVariables returns the variables of the job that this process belongs to, if there is one with a grant.
// It is for qlogin, whose shell gets next to nothing of its job's environment.
func SessionVariables(dir safefs.Dir) []string {
	task, found := spool.OwnTask(dir)
	if !found {
		return nil
	}
	g, _ := task.Granted()
	if names := spool.LoadNames(dir); g == nil && names != nil && task.Job().StartedWithout() {
		g = new(noCards(*names))
	}
	if g == nil {
		return nil
	}
	ids, _ := task.Submitted(idsName)
	return Variables(*g, cmp.Or(os.Getenv(idsName), ids))
}
