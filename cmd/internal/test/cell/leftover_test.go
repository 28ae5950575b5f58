//go:build cluster

package cell

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// leaveBehind leaves node1 with no sensor, and qmaster with values that its execd does not know of.
// A late acknowledgement does the same, but only by chance.
func (c *cell) leaveBehind() {
	c.t.Helper()
	rig.Write(c.t, c.dir+"/other-sensor", `#!/bin/bash
while read -r request && [[ $request != quit ]]; do cat <<<"begin
$HOST:gpu.0.job:7.1
$HOST:gpu.0.mig:1g.10gb:1/7
$HOST:gpu_unfenced:it was so before the reboot
end"; done`, 0o755)
	c.edit("global", "s|^load_sensor.*|load_sensor "+c.dir+"/other-sensor|")
	c.awaitValue("node1", "gpu.0.job=7.1")
	c.signalExecd("node1", "STOP")
	c.edit("global", "s|^load_sensor.*|load_sensor none|")
	c.restartExecd("node1")
}

func TestSensorOverwritesWhatQmasterHasKept(t *testing.T) {
	c := newCell(t, "t4x2")
	c.leaveBehind()
	c.setup()
	c.awaitValue("node1", "gpu.0.job=none")
	c.awaitValue("node1", "gpu_unfenced=none")
	require.Equal(t, "no problem found: 1 of 1 hosts have GPUs\n", c.run(rig.Binary, "doctor"))
}

func TestUndoClearsWhatQmasterHasKept(t *testing.T) {
	c := newCell(t, "t4x2")
	before := c.dump()
	c.setup()
	c.leaveBehind()
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}
