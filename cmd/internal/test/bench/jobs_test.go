//go:build bench

package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/test/rig"
)

// jobs applies for cards as starting jobs do, and keeps its own books of who has which.
type jobs struct {
	t                *testing.T
	host             *rig.Host
	running          []spool.Task
	granted, refused int
}

// apply starts a job for one or two cards, or sees it refused. The oldest job ends to make room.
func (j *jobs) apply() (cards []string) {
	if len(j.running) == 3 {
		j.end(1)
	}
	task := spool.Task{Spool: safefs.Dir{Path: j.host.Dir}, Name: fmt.Sprint(j.granted+j.refused+1, ".1")}
	rig.Write(j.t, task.Path()+"/pid", fmt.Sprint(os.Getpid()), 0o644)
	wanted := 1 + j.granted%2
	applicant := request.Job{Task: task.Name, Slots: 1, Resources: []sge.Resource{{Name: "gpu", Number: float64(wanted), Consumable: 2}}}
	reply, err := control.Ask(safefs.Dir{Path: j.host.Path("run")}, control.Request{Kind: control.Admit, Job: &applicant}, rig.Deadline)
	if err != nil {
		require.NotEmpty(j.t, reply.Error, "the sensor gave no answer: %v", err)
		require.NoError(j.t, os.RemoveAll(task.Path()))
		j.refused++
		return nil
	}
	j.running, j.granted = append(j.running, task), j.granted+1
	var held []string
	for _, running := range j.running {
		g, err := running.Granted()
		require.NoError(j.t, err)
		cards = g.Devices
		require.False(j.t, slices.ContainsFunc(cards, func(card string) bool { return slices.Contains(held, card) }), "granted twice")
		held = append(held, cards...)
	}
	require.Len(j.t, cards, wanted)
	return cards
}

func (j *jobs) end(n int) {
	for _, task := range j.running[:n] {
		require.NoError(j.t, os.RemoveAll(task.Path()))
	}
	j.running = j.running[n:]
}
