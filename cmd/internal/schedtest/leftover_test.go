//go:build cluster

package schedtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/rig"
)

// leaveBehind leaves node1 with no sensor, and qmaster with two values that its execd does not know of.
// A late acknowledgement does the same, but only by chance.
func (c *cell) leaveBehind() {
	c.t.Helper()
	rig.Write(c.t, c.dir+"/other-sensor", `#!/bin/bash
while read -r request && [[ $request != quit ]]; do cat <<<"begin
$HOST:gpu.0.job:7.1
$HOST:gpu.0.util:99
end"; done`, 0o755)
	c.edit("global", "s|^load_sensor.*|load_sensor "+c.dir+"/other-sensor|")
	c.awaitValue("node1", "gpu.0.job=7.1")
	c.signalExecd("node1", "STOP")
	c.edit("global", "s|^load_sensor.*|load_sensor none|")
	c.restartExecd("node1")
}

func TestSensorWithdrawsWhatQmasterHasKept(t *testing.T) {
	c := newCell(t, "t4x2")
	c.leaveBehind()
	c.setup()
	rig.Await(t, "the job to go", func() (bool, string) {
		values := c.run("qhost", "-F", "-h", "node1")
		return len(linesWith(values, "gpu.0.job")) == 0 && len(linesWith(values, "gpu.0.state=free")) == 1, values
	})
}

func TestUndoClearsWhatQmasterHasKept(t *testing.T) {
	c := newCell(t, "t4x2")
	before := c.dump()
	c.setup()
	c.leaveBehind()
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}
