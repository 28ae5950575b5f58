//go:build cluster

package cell

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// useCgroup leaves the cell one hierarchy, and moves execd into a cgroup of the test's own there, which it returns.
// line begins that hierarchy's line in /proc/self/cgroup.
func (c *cell) useCgroup(mount, line string) (parent string) {
	c.t.Helper()
	base := strings.TrimSpace(c.shell(`umount -lR /sys/fs/cgroup; mount ` + mount + ` none /sys/fs/cgroup
		echo /sys/fs/cgroup$(sed -n 's/^[0-9]*` + line + `//p' /proc/self/cgroup)`))
	parent = filepath.Join(base, "test-"+filepath.Base(filepath.Dir(c.dir)))
	c.shell("mkdir " + parent + "; cat spool/execd/node1/execd.pid >" + parent + "/cgroup.procs")
	c.t.Cleanup(func() {
		rig.Await(c.t, "the cgroups to go", func() (bool, string) {
			r := c.try("sh", "-c", `for pid in $(find $0 -name cgroup.procs -exec cat {} +); do kill -9 $pid; done; find $0 -depth -type d -delete`, parent)
			return r.Status == 0, r.Stderr
		})
	})
	return parent
}

// Each node is named for its major and minor. No driver is behind them, so opening one that is allowed gives another error.
const openScript = `cd $DEVICES; for node in *; do
	env -i setsid -w sh -c "true <$node" 2>&1 | grep -q 'not permitted' || open+=" $node"
done; cd - >/dev/null; echo "opens$open as $SGE_GPU."
`

func TestFence(t *testing.T) {
	t.Parallel()
	t.Run("v1", func(t *testing.T) { testFence(t, "-t cgroup -o devices", ":devices:") })
	t.Run("v2", func(t *testing.T) { testFence(t, "-t cgroup2", "::") })
}

func testFence(t *testing.T, mount, line string) {
	c := newCell(t, "h100x8") // whose minors run 3 2 1 0 7 6 5 4; the MIG card's NUMA node is filled first
	host := c.nodes["node1"]
	host.Change("gpu 7 mig=1g.10gb:9728:9,2g.20gb:19968:5")
	rig.Write(t, host.Path("proc/devices"), "Character devices:\n195 nvidia\n 60 nvidia-caps\n 61 nvidia-caps-imex-channels\n", 0o644)
	rig.Write(t, host.Path("proc/driver/nvidia-caps/mig-minors"),
		"config 1\ngpu4/gi5/access 11\ngpu4/gi5/ci0/access 12\ngpu4/gi9/access 13\ngpu4/gi9/ci0/access 14\n", 0o644)
	c.shell(`mkdir dev; mount -t tmpfs -o mode=755 dev dev; cd dev; mknod -m 666 block b 195 0; mknod -m 666 null c 1 3
		for node in 195-{0..7} 195-25{4,5} 60-{1,11,12,13,14}; do mknod -m 666 $node c ${node/-/ }; done`)
	parent := c.useCgroup(mount, line)
	c.addParallelEnvironment()
	c.configure("fence = true")
	require.NotContains(t, c.setup("--assign"), "warning")

	var jobs []job
	opens := func(script string, options ...string) string {
		j := c.submitScript(script+"\n"+jobScript, append(options, "-v", "DEVICES="+c.dir+"/dev")...)
		j.started()
		jobs = append(jobs, j)
		return strings.Split(j.output(), "\n")[0]
	}
	const others, allCaps = "195-254 195-255", "60-1 60-11 60-12 60-13 60-14 block null"
	require.Equal(t, "opens "+others+" "+allCaps+" as .", opens(openScript))
	require.Equal(t, "opens "+others+" 195-6 195-7 "+allCaps+" as 0,1.", opens(openScript, "-l", "gpu=2"))
	require.Equal(t, "opens "+others+" 195-5 "+allCaps+" as 0.", opens(openScript, "-l", "gpu=1,h_vmem=200M"))
	require.Regexp(t, "^opens "+others+" 195-4 60-1 60-13 60-14 block null as MIG-", opens(openScript, "-l", "gpu_mig.1g.10gb=1"))
	rig.Write(t, c.home("open.sh"), "#!/bin/bash\n"+openScript, 0o755)
	require.Equal(t, "opens "+others+" 195-3 "+allCaps+" as 0.",
		opens("$SGE_BINARY_PATH/qrsh -inherit -V node1 "+c.home("open.sh"), "-pe", "mpi", "1", "-l", "gpu_per_slot=1"))

	fences := func() string {
		return c.shell(fmt.Sprintf("cd %s; echo fences: $(find . -name 'gpusensor-[0-9l]*' | wc -l).", parent))
	}
	rig.AwaitText(t, "fences: 4.", fences)
	c.finish(jobs...)
	rig.AwaitText(t, "fences: 0.", fences)

	testAdoption(c, parent)

	c.shell("mount --bind /bin/false " + rig.Binary)
	require.NotContains(t, opens(openScript), "195-0", "a CPU job's fence takes no binary")
	c.shell("umount " + rig.Binary)

	c.run("qconf", "-mattr", "queue", "prolog", "root@"+c.home("open.sh"), "all.q")
	require.Regexp(t, "^opens 195-0 195-1 195-2 .* as GPU-", opens(openScript, "-l", "gpu=1"), "root's prolog is outside")
	require.Contains(t, jobs[len(jobs)-1].output(), "\nopens "+others+" 195-")
	c.requireNoQueueInError()
}

// testAdoption has a shell stand in for sshd.
func testAdoption(c *cell, parent string) {
	login := func(user, script string) string {
		return c.on("node1", "bash", "-c", fmt.Sprintf(`echo $$ >%s/cgroup.procs; export DEVICES=$PWD/dev
			PAM_TYPE=open_session PAM_USER=%s %s adopt --config %s; %s`, parent, user, rig.Binary, c.settings, script))
	}
	const look = "home/user1/open.sh"
	j := c.submit("-l", "gpu=1")
	card := j.started().devices
	c.awaitValue("node1", "gpu.4.state=job")
	require.Regexp(c.t, `^opens (195-25\d |195-[0-7] ){3}60`, login("user1", look))
	require.Contains(c.t, login("user1", rig.Binary+" env --config "+c.settings), card)
	require.Contains(c.t, login("user2", look), "opens 195-254 195-255 60")
	require.Contains(c.t, login("root", look), "opens 195-0 195-1 195-2 ")

	login("user1", "while sleep 0.2; do "+look+" >login.new; mv login.new login; done </dev/null >/dev/null 2>&1 &")
	require.NotContains(c.t, rig.AwaitText(c.t, "opens", func() string { return rig.Read(c.dir + "/login") }), "opens 195-254 195-255 60")
	j.finish()
	rig.AwaitText(c.t, "opens 195-254 195-255 60", func() string { return rig.Read(c.dir + "/login") })
	c.awaitValue("node1", "gpu.4.state=free")
}

func TestHostThatCannotFenceSaysSo(t *testing.T) {
	c := newCell(t, "t4x2")
	c.shell("umount -lR /sys/fs/cgroup")
	c.configure("fence = true")
	says := func(why string) {
		t.Helper()
		rig.AwaitText(t, "node1.cell.test starts its jobs without a fence: "+why, func() string { return c.try(rig.Binary, "doctor").Stdout })
		check := rig.Try(t, c.script("on", "node1", rig.Binary, "check", "--config", c.settings))
		require.Equal(t, 1, check.Status)
		require.Contains(t, check.Stdout, "jobs are not fenced: "+why)
	}
	require.Contains(t, c.setup(), "warning: node1.cell.test starts its jobs without a fence: it takes gpusensor setup --apply --assign")
	require.Contains(t, c.setup("--assign"), "without a fence: neither cgroup v2 nor")
	says("neither cgroup v2 nor")
	c.submit("-l", "gpu=1").started()
	require.Equal(t, "1", c.devicesFor("-l", "gpu=1", "-v", "GPUSENSOR_IDS=index"), "indices count all cards, as CUDA does then")

	c.shell("touch sge/default/common/slice_name; mount -t tmpfs -o mode=755 run /run; mkdir -p /run/systemd/system")
	says("this Grid Engine moves each job into a systemd scope")
}
