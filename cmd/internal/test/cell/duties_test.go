//go:build cluster

package cell

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// submitAs is submit for another user, who works in user1's home.
func (c *cell) submitAs(user, script string, options ...string) job {
	c.t.Helper()
	rig.Write(c.t, c.home("job.sh"), "#!/bin/bash -p\n"+script+"\n", 0o755)
	out := c.run(append([]string{"sh", "-ec", `cd home/user1; chmod 777 .; exec setpriv --reuid $0 --regid $0 --clear-groups qsub -terse -cwd -j y -o 'out.$JOB_ID' "$@" job.sh`, user}, options...)...)
	id, _, _ := strings.Cut(strings.TrimSpace(out), ".")
	return job{c, id}
}

func (j job) tickets() string {
	return regexp.MustCompile(`<JB_override_tickets>(\d+)`).FindStringSubmatch(j.run("qstat", "-j", j.id, "-xml"))[1]
}

// awaitPass applies passes until one does something.
func (c *cell) awaitPass(action string) string {
	c.t.Helper()
	return rig.AwaitText(c.t, action, func() string { return c.manage("--apply") })
}

func TestFairShareBesideAShareTree(t *testing.T) {
	c := newCell(t, "t4x2")
	c.shell(`printf 'id=0\nname=Root\ntype=0\nshares=1\nchildnodes=1\nid=1\nname=default\ntype=0\nshares=10\nchildnodes=NONE\n' >tree; qconf -Astree tree`)
	c.edit("scheduler", "s/^(weight_tickets_share) .*/\\1 10000/")
	before := c.dump()
	c.configure(`fair_share = "7d"`)
	require.Contains(t, c.setup("--assign"), "weight_ticket, which holds for all jobs, goes from")

	holder := c.submit("-l", "gpu=2")
	holder.started()
	heavy, favoured, cpu := c.submit("-l", "gpu=2"), c.submit("-l", "gpu=2,arch=none"), c.submitAs("user2", jobScript, "-l", "arch=none")
	light, other := c.submitAs("user2", jobScript, "-l", "gpu=2"), c.submitAs("user2", jobScript, "-l", "gpu=2,arch=none")
	c.run("qalter", "-ot", "500", favoured.id)
	rig.AwaitText(t, "user2 has had 0.00 GPU-hours of late, so 2 jobs get", func() string { return c.manage() })
	require.Equal(t, "0", light.tickets(), "a pass without --apply")
	c.manage("--apply")
	require.Equal(t, []string{"0", "500", "0", "20101"}, []string{heavy.tickets(), favoured.tickets(), cpu.tickets(), light.tickets()})
	require.Equal(t, "nothing to do\n", c.manage("--apply"))
	rig.AwaitText(t, "so jobs of user2 (0.00) go first", func() string { return c.why(heavy.id) })
	holder.finish()
	light.started()
	require.Empty(t, heavy.output())

	c.configure()
	c.manage("--apply")
	require.Equal(t, []string{"0", "0", "500"}, []string{light.tickets(), other.tickets(), favoured.tickets()})
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "weight_ticket does not follow the settings")
	c.configure(`fair_share = "7d"`)
	c.awaitPass("rank")
	c.run("qdel", heavy.id, favoured.id, light.id)
	c.run("qalter", "-l", "arch=none", other.id) // a job that asks for a complex would keep that from going
	light.awaitState("")
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, "0", other.tickets())
	require.Equal(t, before, c.dump())
}

// guestScript takes its time over the warning of its end.
const guestScript = `trap 'echo notified' USR2; ` + jobScript

func TestGuestsGiveWay(t *testing.T) {
	c := newCell(t, "t4x2", "mig")
	c.addComplex("gpu gpu INT <= YES JOB 0 0\nlicence licence INT <= YES YES 0 0")
	c.run("qconf", "-mattr", "exechost", "complex_values", "licence=0", "global")
	c.addQueue("low.q", "node1,node2", "notify 00:00:08", "seq_no 9")
	c.addQuota("site", "users user2 queues all.q to slots=0")
	c.configure(`guest_queues = ["low.q"]`)
	c.setup("--assign")
	guest := func(options ...string) job {
		return c.submitAs("user2", guestScript, append([]string{"-q", "low.q", "-r", "n", "-notify"}, options...)...)
	}
	younger, older := guest("-h", "-l", "gpu=1,h=node1"), guest("-l", "gpu=1,h=node1")
	older.started()
	second := time.Now().Unix()
	rig.Await(t, "another second", func() (bool, string) { return time.Now().Unix() > second, "" })
	c.run("qrls", younger.id)
	card, rival := younger.started().devices, guest("-l", "gpu=1,h=node1")
	small, large := guest("-l", "gpu_share=5G"), guest("-l", "gpu_mig.2g.20gb=1")
	small.started()
	instance := large.started().devices

	c.submit("-h", "-q", "all.q@node1*", "-l", "gpu=1")
	c.submit("-q", "all.q@node1*", "-l", "gpu=1,licence=1")
	c.submit("-q", "all.q@node1*", "-l", "gpu=1,mem_free=900000G")
	c.submitAs("user2", jobScript, "-q", "all.q@node1*", "-l", "gpu=1")
	c.shell(`qconf -sp smp | sed 's/smp/tiny/; s/^slots .*/slots 1/' >pe; qconf -Ap pe; qconf -aattr queue pe_list tiny all.q`)
	c.submit("-q", "all.q@node1*", "-pe", "tiny", "2", "-l", "gpu=1")
	c.awaitValue("node1", "gpu_free=0")
	require.Equal(t, "nothing to do\n", c.manage("--apply"))

	owner := c.submit("-q", "all.q", "-l", "gpu=1,h=node1")
	require.Regexp(t, `requeue +node1\S* +`+younger.id+` +it was a guest in low.q for \d+s `, rig.AwaitText(t, "requeue", func() string { return c.manage() }))
	require.Equal(t, "r", younger.state())
	c.manageEvery(time.Second)
	require.Equal(t, card, owner.started().devices)
	require.Empty(t, owner.refusals())
	require.Contains(t, younger.output(), "notified")
	require.Contains(t, c.run("qstat", "-j", younger.id), "and job "+owner.id+" of user1 needs its cards")
	require.Contains(t, c.run("qstat", "-j", younger.id), "execution_time:", "it starts nowhere else within its notify time")
	require.Empty(t, rival.output())

	require.Equal(t, instance, c.submit("-q", "all.q", "-l", "gpu_mig.2g.20gb=1").started().devices)
	require.Equal(t, []string{"r", "r"}, []string{older.state(), small.state()})
	require.Equal(t, 2, strings.Count(c.run(rig.Binary, "history"), " requeue "))
	c.run("qdel", rival.id)
	owner.finish()
	rig.Await(t, "the guest to run again", func() (bool, string) { return strings.Count(younger.output(), "started") == 2, younger.output() })
}

func TestIdleJobIsWarnedAndThenEnded(t *testing.T) {
	c := newCell(t, "h100x8")
	mailer := c.dir + "/mailer"
	rig.Write(t, mailer, "#!/bin/sh\nexit 1\n", 0o755)
	c.edit("global", "s|^(mailer) .*|\\1 "+mailer+"|")
	c.run("qconf", "-au", "user2", "staff")
	c.configure(`idle_after = "3s"`, `idle_action = "end"`, `idle_grace = "4s"`, `idle_exempt = ["@staff"]`)
	c.setup("--assign")
	c.nodes["node1"].Change("gpu * util=90")
	idle, half, suspended := c.submit("-M", "ann@example.org", "-l", "gpu=1"), c.submit("-l", "gpu=2"), c.submit("-l", "gpu=1")
	exempt := c.submitAs("user2", jobScript, "-l", "gpu=1")
	suspended.started()
	c.run("qmod", "-sj", suspended.id)
	rig.AwaitText(t, "T", func() string {
		return c.run("ps", "-o", "state=", "-p", strings.TrimSpace(rig.Read(suspended.spooled("job_pid"))))
	})
	for _, j := range []job{suspended, exempt, half, idle} {
		c.nodes["node1"].Change(fmt.Sprintf("gpu %c util=0", j.started().devices[len(uuid(0))-1]))
	}

	rig.AwaitText(t, "job "+idle.id+" cannot be warned", func() string { return c.try(rig.Binary, "manage", "--apply").Stderr })
	require.Contains(t, c.try(rig.Binary, "doctor").Stdout, "cannot be warned")
	rig.Write(t, mailer, "#!/bin/sh\n{ echo \"mail $*\"; cat; } >>"+c.dir+"/mail\n", 0o755)
	c.manageEvery(time.Second)
	idle.awaitState("")
	mail := rig.Read(c.dir + "/mail")
	require.ElementsMatch(t, []string{"Job " + idle.id + " leaves GPUs idle ann@example.org", "Job " + half.id + " leaves GPUs idle user1"},
		regexp.MustCompile(`Job \d+ leaves GPUs idle (ann\S+|user\d)`).FindAllString(mail, -1))
	require.Regexp(t, `(?s)WILL BE DELETED.*GPU-hours.*qdel `+idle.id, mail)
	require.Equal(t, []string{"r", "s", "r"}, []string{half.state(), suspended.state(), exempt.state()})
	rig.AwaitText(t, "ended by gpusensor manage: its GPU had been idle for", func() string { return c.run(rig.Binary, "job", idle.id) })
	require.Contains(t, c.run(rig.Binary, "job", suspended.id, "--format", "json"), `"idle_seconds":0,`)
}

func TestNewHardwareComesIntoServiceByItself(t *testing.T) {
	c := newCell(t, "a100x2", "t4x2", "t4x2")
	c.addComplex("gpu gpu INT <= YES JOB 0 0")
	c.addQuota("site", "users user2 to gpu=1")
	c.shell(`printf 'group_name @gpu\nhostlist node1\n' >group; qconf -Ahgrp group`)
	before := c.dump()
	c.setup("--assign", "--hosts", "@gpu")
	require.Equal(t, "nothing to do\n", c.manage("--apply"))

	c.nodes["node1"].Change("gpu 1 mig=1g.5gb:4864")
	c.nodes["node1"].Change(`gpu 2 name="NVIDIA L40S" cc=89 mib=46068`)
	c.run("qconf", "-aattr", "hostgroup", "hostlist", "node2", "@gpu")
	arriving := c.submit("-l", "gpu=2,h=node2")
	unchanged := c.dump()
	rig.AwaitText(t, "reports: 1 MIG 1g.5gb, 1 a100, 1 l40s", func() string { return c.manage() })
	require.Equal(t, unchanged, c.dump())
	c.manageEvery(time.Second)

	require.Equal(t, uuid(0)+","+uuid(1), arriving.started().devices, "no job arrives before the hook")
	require.Equal(t, uuid(2), c.devicesFor("-l", "gpu=1,gpu.l40s=1"))
	require.Contains(t, c.devicesFor("-l", "gpu_mig.1g.5gb=1"), "MIG-")
	overLimit := c.submitAs("user2", jobScript, "-l", "gpu_mig.1g.5gb=1")
	overLimit.waits()
	require.NotContains(t, c.run("qconf", "-se", "node3"), "gpu")
	rig.AwaitText(t, "nothing to do", func() string { return c.manage() })
	require.Contains(t, c.setup("--hosts", "@gpu"), "# nothing to change")

	c.run("qdel", overLimit.id)
	arriving.finish()
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}

// killingCommand stands in for the cell's commands, and kills the pass just after its change of the number in the file "calls".
const killingCommand = `#!/bin/sh
%s "$@"; status=$?
case $1 in -s*) exit $status ;; esac
left=$(($(cat %[2]s/calls) - 1)); echo $left >%[2]s/calls
[ $left != 0 ] || kill -9 $PPID
exit $status
`

func TestPassesThatAreKilledAtEachChangeFinishTheirWork(t *testing.T) {
	c := newCell(t, "t4x2")
	c.addQueue("low.q", "node1")
	before := c.dump()
	c.configure(`guest_queues = ["low.q"]`, `fair_share = "1d"`)
	c.setup("--assign")
	guests := []job{c.submitAs("user2", jobScript, "-q", "low.q", "-l", "gpu=1"), c.submitAs("user2", jobScript, "-q", "low.q", "-l", "gpu=1")}
	guests[0].started()
	guests[1].started()
	owner := c.submit("-q", "all.q", "-l", "gpu=2")

	// An ordinary user's commands come from PATH.
	for _, name := range []string{"qconf", "qalter", "qmod"} {
		rig.Write(t, c.dir+"/killing/"+name, fmt.Sprintf(killingCommand, c.program(name), c.dir+"/killing"), 0o755)
	}
	passUntil := func(what string, done func() bool) {
		calls := 0
		rig.Await(t, what, func() (bool, string) {
			calls++
			rig.Write(t, c.dir+"/killing/calls", fmt.Sprint(calls), 0o666)
			r := c.try("sh", "-c", `PATH=$PWD/killing:$PATH exec setpriv --reuid sgeadmin --regid sgeadmin --clear-groups "$0" manage --apply`, rig.Binary)
			return done(), r.Stdout + r.Stderr
		})
		require.Greater(t, calls, 2)
	}
	passUntil("the owner to start", func() bool { return strings.Contains(owner.output(), "started") })
	require.Equal(t, []string{"Rq", "Rq"}, []string{guests[0].state(), guests[1].state()})
	c.run("qdel", guests[0].id, guests[1].id)
	owner.finish()

	c.nodes["node1"].Change(`gpu 2 name="NVIDIA L40S" cc=89 mib=46068`)
	c.awaitValue("node1", "gpu_total=3")
	passUntil("the new card", func() bool { return c.manage() == "nothing to do\n" })
	require.Equal(t, uuid(2), c.devicesFor("-l", "gpu=1,gpu.l40s=1"))
	require.Contains(t, c.setup(), "# nothing to change")
	c.run(rig.Binary, "setup", "--undo", "--apply")
	require.Equal(t, before, c.dump())
}
