package assign

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/format"
	"gpusensor/sensor"
)

// Grant chooses the devices for a wish and records them, and returns the job's NAME=value lines.
// An error that is not an Unmet says that no job could be given anything.
func Grant(task spool.Task, w Wish, s *sensor.Snapshot, settings config.Settings) (variables []string, err error) {
	if d := s.Driver; d.Status != sensor.OK {
		return nil, Unmet{fmt.Errorf("%s: %s", d.Status, d.Reason), false}
	}
	g, err := s.Choose(w.Request)
	if err != nil {
		return nil, unmet(err, s)
	}
	variables = variablesFor(g, s.Cards, settings.VisibleByIndex)
	return variables, task.Grant(g, variables)
}

// Unmet is a wish that the cards do not meet now.
type Unmet struct {
	error
	MayClear bool // a stranger is on a card, who may be a finished job's process on its way out
}

func unmet(cause error, s *sensor.Snapshot) (u Unmet) {
	var states []string
	for _, c := range s.Cards {
		states = append(states, fmt.Sprintf("gpu %d %s", c.Index, c.State))
		u.MayClear = u.MayClear || c.Stranger || slices.ContainsFunc(c.Instances, func(in sensor.Instance) bool { return in.Stranger })
	}
	u.error = fmt.Errorf("%w (%s)", cause, strings.Join(states, ", "))
	return u
}

func variablesFor(g sensor.Grant, cards []sensor.Card, byIndex bool) (lines []string) {
	devices := g.Devices
	var indices []string
	for _, c := range cards {
		if c.Ordinal != nil && slices.Contains(g.Devices, c.UUID) {
			indices = append(indices, strconv.Itoa(*c.Ordinal))
		}
	}
	// A MIG instance has no index, nor has any card while one is lost.
	if byIndex && len(indices) == len(devices) {
		devices, lines = indices, []string{"CUDA_DEVICE_ORDER=PCI_BUS_ID"}
	}
	if g.ShareBytes > 0 {
		lines = append(lines, fmt.Sprintf("GPUSENSOR_SHARE_BYTES=%d", g.ShareBytes))
	}
	return append(lines, "CUDA_VISIBLE_DEVICES="+format.Printable(strings.Join(devices, ",")))
}
