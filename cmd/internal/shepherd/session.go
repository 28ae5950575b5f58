package shepherd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge/spool"
)

// Session is this process's job on this host.
type Session struct {
	grant spool.Grant
	ids   string
}

// FindSession returns nil unless this process belongs to a job that has been through assignment.
func FindSession(dir safefs.Dir) *Session {
	task, adopted, found := spool.OwnTask(dir)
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
	g.Fenced = g.Fenced || adopted
	ids, _ := task.Submitted(idsName)
	return &Session{*g, cmp.Or(os.Getenv(idsName), ids)}
}

// Variables returns those of the job. qlogin's shell gets next to nothing of its job's environment, and an MPI rank may get another host's.
func (s *Session) Variables() []string { return Variables(s.grant, s.ids) }

// localRanks has the variables in which launchers give a process its rank on its host, and the number of ranks there.
var localRanks = [][2]string{
	{"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
	{"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
	{"MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
	torchRank,
}

var torchRank = [2]string{"LOCAL_RANK", "LOCAL_WORLD_SIZE"}

// RankVariables returns them for this rank's part of the cards. A torchrun that is itself a rank divides its part again.
func (s *Session) RankVariables() ([]string, error) {
	at := slices.IndexFunc(localRanks, func(names [2]string) bool { return os.Getenv(names[0]) != "" })
	if at < 0 {
		return nil, errors.New("--per-rank needs a launcher that sets the local rank, as Open MPI, MPICH, Intel MPI, MVAPICH and torchrun do")
	}
	launchers := [][2]string{localRanks[at]}
	if localRanks[at] != torchRank && os.Getenv("TORCHELASTIC_RUN_ID") != "" { // LOCAL_RANK alone may be a script's copy of the other
		launchers = append(launchers, torchRank)
	}
	from, to := 0, len(s.grant.Devices)
	for _, names := range launchers {
		rank, rankErr := strconv.Atoi(os.Getenv(names[0]))
		ranks, ranksErr := strconv.Atoi(os.Getenv(names[1]))
		if rankErr != nil || ranksErr != nil || rank < 0 || rank >= ranks || ranks > 1<<20 {
			return nil, fmt.Errorf("%s=%.20q is no rank among %s=%.20q", names[0], os.Getenv(names[0]), names[1], os.Getenv(names[1]))
		}
		first, end := part(to-from, rank, ranks)
		from, to = from+first, from+end
	}
	return variablesOf(s.grant, s.ids, from, to), nil
}

// part divides the cards evenly. With more ranks than cards, neighbours share one.
func part(cards, rank, ranks int) (from, to int) {
	from = rank * cards / ranks
	return from, min(max((rank+1)*cards/ranks, from+1), cards)
}
