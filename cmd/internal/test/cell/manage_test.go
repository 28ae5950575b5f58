//go:build cluster

package cell

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// manageEvery stands in for cron, with as bare an environment.
func (c *cell) manageEvery(pause time.Duration) {
	c.t.Helper()
	c.shell(fmt.Sprintf(`setsid sh -c 'while sleep %g; do env -i PATH=/usr/bin:/bin sge/default/common/gpusensor/manage; done' >manage.out 2>&1 &`, pause.Seconds()))
}

func (c *cell) manage(flags ...string) string {
	c.t.Helper()
	return c.run(append([]string{rig.Binary, "manage"}, flags...)...)
}

// stream submits short jobs without end, and returns a function that waits for more of them to start.
func (c *cell) stream(options ...string) (awaitMore func()) {
	j := c.submitScript(`echo started; sleep $((2 + RANDOM % 4))`, append([]string{"-t", "1-5000"}, options...)...)
	return func() {
		c.t.Helper()
		started := func() int { return strings.Count(j.output(), "started") }
		before := started()
		rig.Await(c.t, "more small jobs", func() (bool, string) { return started() > before+8, rig.Read(c.dir + "/manage.out") })
	}
}

func TestLargeJobGetsThroughAStreamOfSmallOnes(t *testing.T) {
	c := newCell(t, "h100x8")
	c.configure("share = true")
	c.run("qconf", "-mattr", "queue", "slots", "16", "all.q")
	c.setup("--assign", "--rank", "pack") // so that the large job outranks the other whole ones
	c.manageEvery(2 * time.Second)

	whole, shares := c.stream("-tc", "3", "-l", "h_rt=60,gpu=1"), c.stream("-tc", "4", "-l", "h_rt=60,gpu_share=30G")
	whole()
	shares()
	large := c.submitScript(`echo "[$CUDA_VISIBLE_DEVICES]"`, "-R", "y", "-t", "1-2", "-l", "gpu=8,h_rt=60")
	large.awaitState("")
	require.Equal(t, 2*8, strings.Count(large.output(), "GPU-"))
	whole()
	shares()
	require.Regexp(t, `node1\S* +`+large.id+` +keep +it has -R y`, c.run(rig.Binary, "history"))
}

func TestFirstInLineGetsThroughSharesAndParts(t *testing.T) {
	t.Parallel()
	for _, small := range []string{"gpu_share=4G", "gpu=0.25"} {
		t.Run(small, func(t *testing.T) {
			c := newCell(t, "t4x2")
			c.configure("share = true")
			c.nodes["node1"].Change("gpu 1 absent=1")
			c.setup("--assign")
			c.manageEvery(2 * time.Second)

			c.submit("-a", "203712240000", "-l", "gpu=1")
			whole := c.submit("-h", "-l", "gpu=1")
			awaitMore := c.stream("-l", small)
			awaitMore()
			c.run("qrls", whole.id)
			require.Equal(t, uuid(0), whole.started().devices)
			whole.finish()
			awaitMore()
		})
	}
}

func TestOneHostIsKeptAndOnlyWhereTheJobCanRun(t *testing.T) {
	c := newCell(t, "t4x2", "t4x2", "t4x2")
	c.configure("share = true")
	c.addComplex("gpu gpu INT <= YES JOB 0 0")
	c.shell(`printf '{\nname site\nenabled TRUE\nlimit users user2 to gpu=1\n}\n' >site; qconf -Arqs site`)
	c.setup("--assign")
	var shares []job
	for _, node := range []string{"node1", "node2", "node3"} {
		shares = append(shares, c.submit("-l", "gpu_share=1G,h="+node))
		c.awaitValue(node, "gpu_free=1")
	}
	c.shell(`cd /tmp; setpriv --reuid user2 --regid user2 --clear-groups qsub -b y -R y -l gpu=2 true`)
	c.submit("-R", "y", "-l", "gpu=2,arch=none")
	require.Equal(t, "nothing to do\n", c.manage())

	large := c.submit("-l", "gpu=2,mem_free=1M,h_rt=60", "-q", "*@node2*,*@node3*")
	before := c.dump()
	require.Regexp(t, `keep +node2\S* +`+large.id+` +it is first in line and needs 2 of the cards, of which shares hold 1\nnothing was changed`, c.user(rig.Binary, "manage").Stdout)
	require.Contains(t, c.user(rig.Binary, "manage", "--apply").Stderr, "user1 is not a manager")
	require.Equal(t, before, c.dump())

	c.shell(fmt.Sprintf("%s manage --apply & %[1]s manage --apply; wait $!", rig.Binary))
	c.awaitValue("node2", "gpu_kept_for="+large.id)
	require.Regexp(t, `^\{"version":1,"applied":true,"actions":\[\{[^{]*"action":"renew","host":"node2[^{]*\}\]\}`, c.manage("--apply", "--format", "json"))
	require.Contains(t, c.user(rig.Binary, "why", large.id).Stdout, "keep on node2")
	barred := c.submit("-l", "gpu_share=1G,h=node2")
	barred.waits()
	require.Contains(t, c.user(rig.Binary, "why", barred.id).Stdout, "keeps its cards for job "+large.id)
	require.Equal(t, uuid(0), c.devicesFor("-l", "gpu_share=1G,h=node3"))

	shares[1].finish()
	require.Equal(t, "node2", large.started().node)
	require.Regexp(t, `release +node2\S* +`+large.id+` +the job waits no longer`, c.manage("--apply"))
	large.finish()
	barred.started()
}

func TestCronRunsManageAndDoctorMissesIt(t *testing.T) {
	c := newCell(t, "t4x2")
	before := c.dump()
	c.setup()
	require.Empty(t, c.shell("ls /etc/cron.d"), "a cell that only reports gets no entry")
	c.setup("--assign")
	c.shell("touch -d '6 minutes ago' sge/default/common/gpusensor/manage")
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "gpusensor manage has never completed a pass")

	rig.Write(t, c.dir+"/pam/cron", "auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_permit.so\n", 0o644)
	c.run("unshare", "--mount", "sh", "-ec", `mount --bind pam /etc/pam.d; mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/spool
		mkdir -p /var/spool/cron/crontabs; test ! -e /etc/crontab || mount --bind /dev/null /etc/crontab
		env -i "$0" >/dev/null 2>&1`, tool(t, "monitoring/usr/sbin/cron"))
	rig.AwaitText(t, "no problem found", func() string { return c.try(rig.Binary, "doctor").Stdout })

	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}
