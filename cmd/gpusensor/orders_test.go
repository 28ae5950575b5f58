package main

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

const qmasterAway = "echo commlib error >&2; exit 1"

// qhost stands in for the cell's, and runs a script that the test can change.
func qhost(t *testing.T, h *rig.Host, script string) {
	rig.Write(t, h.Path("sge/bin/qhost"), "#!/bin/sh\n"+script+"\n", 0o755)
}

func startInCell(t *testing.T, h *rig.Host) *rig.Sensor {
	rig.Write(t, h.Path("sge/default/common/act_qmaster"), "master\n", 0o644)
	cmd := h.Command()
	cmd.Env = append(cmd.Env, "SGE_ROOT="+h.Path("sge"), "PATH="+h.Path("sge/bin")+":/usr/bin:/bin")
	return rig.Start(t, cmd)
}

func ordering(orders string) string {
	return fmt.Sprintf(`echo "<host name='n'><resourcevalue name='gpu_drain'>%s</resourcevalue></host>"`, orders)
}

func TestNewHostOffersNothingUntilItKnowsItsOrders(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	qhost(t, h, qmasterAway)
	s := startInCell(t, h)
	require.Equal(t, "0", s.Await("gpu_free:2").Get("gpu"))
	qhost(t, h, ordering("1/drain:0:5:root:fan"))
	s.Await("gpu:1", "gpu.0.state:drained", "gpu_orders:5")

	// The order follows its card, to whichever index.
	s.Quit()
	h.Change("gpu 0 hidden=1")
	startInCell(t, h).Await("gpu:1", "gpu.0.uuid:"+rig.UUID(1), "gpu.0.state:free", "gpu_orders:5")
}

func TestOrdersOfFormatVersion1StandWhileQmasterIsAway(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick).Schedule()
	rig.Write(t, h.Path("state/orders.json"), rig.Read(filepath.Join(rig.Root, "testdata/stored/orders-v1/orders.json")), 0o644)
	qhost(t, h, qmasterAway)
	s := startInCell(t, h)
	s.Await("gpu:1", "gpu.0.reason:by root at 2026-03-01T10:00:00Z: firmware", "gpu.1.state:free")
	require.Contains(t, h.Run("show", "--probe"), "firmware")
	qhost(t, h, ordering(""))
	s.Await("gpu:2")
}
