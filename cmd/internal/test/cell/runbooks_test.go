//go:build cluster

package cell

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/test/rig"
)

// runbook runs the manual's block that holds marker. standIns are scripts by the name of the program that each replaces.
func (c *cell) runbook(marker string, standIns map[string]string) string {
	c.t.Helper()
	standIns["ssh"] = fmt.Sprintf(`host=${1%%%%.*}; shift; [ $host != master ] || exec sh -c "$*"
		GPUSENSOR_CONFIG=%s exec nsenter --net=$CELL_DIR/etc/$host.net --uts=$CELL_DIR/etc/$host.uts sh -c "$*"`, c.settings)
	standIns["sleep"] = "touch $CELL_DIR/waited; exec /bin/sleep 0.3"
	for name, script := range standIns {
		rig.Write(c.t, c.dir+"/stand-ins/"+name, "#!/bin/sh\n"+script+"\n", 0o755)
	}
	return c.shell("PATH=$PWD/stand-ins:$PWD/bin:$PATH\n" + rig.Documented(c.t, "runbooks.md", marker))
}

// submitUntilAwaited starts a job that ends only once a runbook has had to wait for it.
func (c *cell) submitUntilAwaited(request string) {
	c.shell("rm -f waited")
	j := c.submitScript(`echo "started $(hostname) [$CUDA_VISIBLE_DEVICES] "; until [ -e `+c.dir+`/waited ]; do sleep 0.2; done`, "-l", request)
	j.started()
	rig.AwaitText(c.t, ".job="+j.id+".1", func() string { return c.run("qhost", "-F", "-h", "node1") })
}

func TestRunbooksForHardware(t *testing.T) {
	c := newCell(t, "a100x2")
	c.run(c.install(rig.Binary), "setup", "--apply", "--assign", "--config", c.settings)
	node1 := c.nodes["node1"]
	change := func(line string) string {
		return fmt.Sprintf("test -e %s/waited && echo '%s' >>%s", c.dir, line, node1.Path("host"))
	}
	require.Contains(t, c.runbook("fan rattles", map[string]string{}), "drained")

	c.submitUntilAwaited("gpu=1")
	c.runbook("poweroff", map[string]string{"poweroff": change("gpu 1 uuid=" + uuid(7))})
	c.killSensor("node1")
	c.awaitValue("node1", "gpu.1.uuid="+uuid(7))
	c.runbook("qmod -e", map[string]string{})
	require.Equal(t, uuid(0)+","+uuid(7), c.devicesFor("-l", "gpu=2"))

	c.submitUntilAwaited("gpu=1")
	c.runbook("new driver", map[string]string{"apt-get": change("driver init=18"), "modprobe": change("driver init=0 cuda=13010")})
	require.Equal(t, uuid(0)+","+uuid(7), c.devicesFor("-l", "gpu=2,gpu_cuda=13.1"))

	c.submitUntilAwaited("gpu=2")
	c.runbook("new MIG", map[string]string{"nvidia-smi": change("gpu 1 mig=1g.5gb:4864,1g.5gb:4864")})
	require.Equal(t, 2, strings.Count(c.devicesFor("-l", "gpu_mig.1g.5gb=2"), "MIG-"))
}

func TestRunbooksForANewNodeAnUpgradeAndABill(t *testing.T) {
	c := newCell(t, "a100x2", "t4x2")
	c.run("qconf", "-dattr", "queue", "hostlist", "node2", "all.q")
	c.signalExecd("node2", "KILL")
	c.shell("qconf -purge queue tmpdir all.q@node2; qconf -de node2")
	binary := c.install(binaryOf(t, version02))
	c.run(binary, "setup", "--apply", "--assign", "--config", c.settings)
	old := c.submit("-l", "gpu=1")
	old.started()

	install := map[string]string{"apt-get": fmt.Sprintf("cmp -s %s %s || { cp %[1]s new; mv new %[2]s; }", rig.Binary, binary)}
	require.Contains(t, c.runbook("for host in", install), "no problem found")
	require.Equal(t, uuid(1), c.devicesFor("-l", "gpu=1"))

	c.on("node2", "sh", "-c", "sge_execd >/dev/null 2>&1")
	rig.AwaitText(t, "node2", func() string { return c.run("qconf", "-sel") })
	arriving := c.submit("-l", "gpu=2,gpu_mem=10G")
	require.Contains(t, c.runbook("qconf -as", install), "no problem found: 2 of 2 hosts have GPUs")
	require.Equal(t, uuid(0)+","+uuid(1), arriving.started().devices)

	c.configure("[rate]\na100 = 2.5")
	start, err := records.ParseMonth("last-month", time.Now())
	require.NoError(t, err)
	r := records.Record{Version: records.Version, Job: "9.1", Host: "node1", Start: start.Add(time.Hour), End: start.Add(3 * time.Hour), GPUs: []records.Use{{Model: "a100"}}}
	r.Project, r.GPUs[0].GPUSeconds = "vision", 7200
	rig.Append(t, c.dir+"/sge/default/common/gpusensor-records/node1.cell.test/"+records.MonthFile(r.End, records.JobsSuffix), string(records.Encode(r)))
	c.runbook("bill.csv", map[string]string{})
	require.Contains(t, rig.Read(c.dir+"/bill.csv"), "\nvision,a100,1,2,,,,5.00,0\n")
	require.Contains(t, rig.Read(c.dir+"/gpus.html"), "Where did the GPU-hours go?")
}
