package assign

import (
	"cmp"
	"os"

	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/store"
)

// SessionVariables returns the variables of the job that this process belongs to, if there is one with a grant.
// It is for qlogin, whose shell gets next to nothing of its job's environment.
func SessionVariables(dir store.Dir) []string {
	task, found := spool.OwnTask(dir)
	if !found {
		return nil
	}
	g, _ := task.Granted()
	if screen := spool.LoadScreen(dir); g == nil && screen != nil && task.Job().StartedWithout() {
		g = new(noCards(*screen))
	}
	if g == nil {
		return nil
	}
	ids, _ := task.Submitted(idsName)
	return Variables(*g, cmp.Or(os.Getenv(idsName), ids))
}
