//go:build cluster && bench

package cell

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpusensor/cmd/internal/test/rig"
)

// firstFitInSlurm lets a job that does not fit be overtaken, as Grid Engine does without reservations.
const firstFitInSlurm = "SchedulerParameters=bf_min_age_reserve=86400,default_queue_depth=1000,bf_interval=-1,"

// replayInSlurm has the replay's cards, with a shard for each whole GiB.
func replayInSlurm(t *testing.T, flush bool, jobs []backlogJob) (r replayed) {
	t.Parallel()
	dir, when := rig.TempDir(t)+"/slurm", "defer,sched_interval=3"
	if flush {
		when = "batch_sched_delay=0"
	}
	slurm := func(verb string, args ...string) {
		cmd := rig.Command(t, filepath.Join(rig.Root, "scripts/slurm.sh"), append([]string{verb, dir}, args...)...)
		cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "SLURM_TREE=" + tool(t, "slurm"), "SLURM_EXTRA=" + firstFitInSlurm + when}
		rig.Must(t, cmd)
	}
	slurm("up", strings.Repeat("h100:79,", 7)+"h100:79", strings.Repeat("a100:40,", 3)+"a100:40", "a100:80,a100:80,l40s:44,t4:15")
	t.Cleanup(func() { slurm("down") })

	rig.Write(t, dir+"/home/user1/backlog.sh", backlogScript, 0o755)
	var script strings.Builder
	for _, j := range jobs {
		fmt.Fprintf(&script, "sbatch -H -o /dev/null %s backlog.sh %.3f\n", j.gres(), j.length.Seconds())
	}
	ledger := func() []ledgerEntry { return readLedger(t, dir+"/home/user1/ledger") }
	origin := outlast(func() time.Time {
		slurm("user", "sh", "-ec", script.String()+fmt.Sprintf("scontrol release $(seq -s, %d)", len(jobs)))
		rig.Await(t, "the first job", func() (bool, string) { return len(ledger()) > 0, "" })
		return ledger()[0].at
	})
	r.placements = checkedPlacements(t, ledger(), jobs, origin, func(card replayCard) string {
		// Slurm numbers a host's cards by the names of their models.
		return strconv.Itoa(cmp.Or(map[string]int{"l40s": 2, "t4": 3}[card.model], card.index))
	})
	r.requeues = strings.Count(rig.Read(dir+"/log/master"), "Requeuing JobId")
	return r
}

func (j backlogJob) gres() string {
	switch {
	case j.slice > 0:
		return fmt.Sprintf("--gres=shard:%d", j.slice>>30)
	case j.model != "":
		return fmt.Sprintf("--gres=gpu:%s:%d", j.model, j.cards)
	case j.cards > 0:
		return fmt.Sprintf("--gres=gpu:%d", j.cards)
	}
	return ""
}
