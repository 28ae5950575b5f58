//go:build cluster

package cell

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// installProfile gives the cell's hosts the packages' login scripts, and one that says where the simulated hosts are.
func (c *cell) installProfile() {
	c.t.Helper()
	rig.Write(c.t, c.dir+"/profile.d/cell.sh", "export PATH="+filepath.Dir(rig.Binary)+":$PATH GPUSENSOR_CONFIG="+c.settings+"\n", 0o644)
	rig.Write(c.t, c.home("typist"), typist, 0o755)
	c.shell("cp " + rig.Root + "/scripts/package/gpusensor.*sh profile.d; chmod a+r profile.d/*; mount --bind profile.d /etc/profile.d")
}

// typist runs a client, and types $1 at its prompt: what comes sooner can end the session.
const typist = `#!/bin/bash
screen=$(mktemp -p .)
"${@:2}" >$screen 2>&1 < <(while [ -e $screen ]; do
	[ "$typed" ] || ! grep -q '\$ ' $screen || { echo "$1; exit"; typed=1; }
	sleep 0.2
done)
cat $screen; rm $screen
`

// session runs a script in qlogin, or in qrsh without a command.
func (c *cell) session(client, script string) string {
	c.t.Helper()
	rig.Write(c.t, c.home("typed.sh"), script, 0o644)
	return strings.ReplaceAll(c.client("sh", "-c", "./typist '. ./typed.sh' "+client+" -now n").Stdout, "\r", "")
}

func TestSessionsFindTheirCards(t *testing.T) {
	c := newCell(t, "h100x8")
	c.setup("--assign")
	c.installProfile()
	c.submit("-l", "gpu=1").started()
	show := `echo "has [${CUDA_VISIBLE_DEVICES-unset}] [$SGE_GPU] $NVIDIA_VISIBLE_DEVICES"`
	pair := uuid(1) + "," + uuid(2)

	for client, want := range map[string]string{
		"qlogin -l gpu=2": "[" + pair + "] [1,2] " + pair,
		"qrsh -l gpu=1":   "[" + uuid(1) + "] [1] " + uuid(1),
		"qlogin":          "[] [] void",
	} {
		c.awaitValue("node1", "gpu_free=7")
		require.Contains(t, c.session(client, show), "has "+want+"\n", client)
	}

	c.awaitValue("node1", "gpu_free=7")
	output := c.session("qlogin -l gpu=2", `unset SGE_GPU
		tcsh -fc 'source /etc/profile.d/gpusensor.csh; echo "csh has $SGE_GPU"'
		setsid -f sh -c 'sleep 1; GPUSENSOR_IDS=index gpusensor env' | sed 's/^/an orphan: /'`)
	require.Contains(t, output, "csh has 1,2\n")
	require.Contains(t, output, "an orphan: export CUDA_VISIBLE_DEVICES='1,2'\n", "its group tells its job")

	outside := c.script("on", "node1", "setpriv", "--reuid=user1", "--regid=user1", "--init-groups", "bash", "-lc", "gpusensor env; "+show)
	require.Equal(t, rig.Result{Stdout: "has [unset] [] \n"}, rig.Try(t, outside))
}

func TestJobGetsOtherProgramsVariablesAndTheRightCardsTogether(t *testing.T) {
	c := newCell(t, "a100x2")
	c.nodes["node1"].Change(`gpu 2-3 name="NVIDIA A100-SXM4-40GB" cc=80 cores=6912 sm_mhz=1410 mem_mhz=1215 bus_bits=5120 mib=40960 reserved=571
		gpu 0 nvlink=1
		gpu 2 nvlink=1
		gpu 1 nvlink=2
		gpu 3 nvlink=2
		gpu 0-1 pcie_switch=1`)
	c.setup("--assign")
	const names = "CUDA_VISIBLE_DEVICES APPTAINERENV_CUDA_VISIBLE_DEVICES SINGULARITYENV_CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES SGE_GPU SGE_HGR_gpu"
	forged := strings.ReplaceAll(names+" ", " ", "=all,")
	variables := func(request, more string) string {
		j := c.submitScript("printenv "+names+" | paste -sd'|'\n"+jobScript, "-l", request, "-v", forged+more)
		defer j.finish()
		require.Empty(t, j.started().share)
		before, _, _ := strings.Cut(j.output(), "\nstarted")
		return before
	}
	bridged := uuid(0) + "," + uuid(2)
	granted := "0 2"
	if onOCS {
		granted = "2.000000"
	}
	require.Equal(t, strings.Repeat(bridged+"|", 4)+"0,2|"+granted, variables("gpu=2", "GPUSENSOR_SHARE_BYTES=1"))
	require.Equal(t, "0,2|0,2|0,2|"+bridged+"|0,2|"+granted, variables("gpu=2", "GPUSENSOR_IDS=index"))
	require.Contains(t, variables("gpu=1", "GPUSENSOR_IDS=minor"), `gpusensor: GPUSENSOR_IDS="minor" is ignored: it can be index or uuid`)
	require.Equal(t, "|||void||", variables("h_rt=600", "GPUSENSOR_SHARE_BYTES=1"))
	for _, request := range []string{"gpu=1", "h_rt=600"} {
		j := c.submitScript(`echo "started x [] $APPTAINERENV_GPUSENSOR_SHARE_BYTES"`, "-l", request, "-v", "APPTAINERENV_GPUSENSOR_SHARE_BYTES=1")
		require.Empty(t, j.started().share, request)
	}
}

func TestRemarksAreWrittenWithTheOwnersRightsAlone(t *testing.T) {
	c := newCell(t, "t4x2")
	c.setup("--assign")
	c.shell("touch roots; chmod 664 roots; install -d -o user1 home/user1/logs")
	vague := func(errors string) job {
		return job{c, strings.TrimSpace(c.user("qsub", "-terse", "-cwd", "-b", "y", "-N", "job.sh", "-e", errors, "-l", "gpu_mem=10g", "true").Stdout)}
	}

	j := vague("logs")
	j.awaitState("")
	require.Contains(t, rig.Read(c.home("logs/job.sh.e"+j.id)), "gpusensor: the job gets no GPU")
	require.Equal(t, "user1:user1\n", c.run("stat", "-c", "%U:%G", c.home("logs/job.sh.e"+j.id)))

	vague(c.dir + "/roots").awaitState("Eqw")
	require.Empty(t, rig.Read(c.dir+"/roots"))
}
