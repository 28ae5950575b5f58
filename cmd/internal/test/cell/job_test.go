//go:build cluster

package cell

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// job runs until it is told to finish, and says where it runs and with what.
type job struct {
	*cell
	id string
}

const jobScript = `echo "started $(hostname) [${CUDA_VISIBLE_DEVICES-unset}] ${GPUSENSOR_SHARE_BYTES-}"
while [ ! -e finish.$JOB_ID ]; do sleep 0.2; done`

func (c *cell) home(name string) string { return filepath.Join(c.dir, "home/user1", name) }

func (c *cell) submit(options ...string) job {
	c.t.Helper()
	return c.submitScript(jobScript, options...)
}

func (c *cell) submitScript(script string, options ...string) job {
	c.t.Helper()
	rig.Write(c.t, c.home("job.sh"), "#!/bin/bash -p\n"+script+"\n", 0o755)
	r := c.user(append(append([]string{"qsub", "-terse", "-cwd", "-j", "y", "-o", "out.$JOB_ID"}, options...), "job.sh")...)
	require.Zero(c.t, r.Status, r.Stdout+r.Stderr)
	id, _, _ := strings.Cut(strings.TrimSpace(r.Stdout), ".")
	return job{c, id}
}

func (j job) output() string { return rig.Read(j.home("out." + j.id)) }

type start struct{ node, devices, share string }

var startLine = regexp.MustCompile(`started (\S+) \[(.*)\] (\S*)`)

func (j job) started() start {
	j.t.Helper()
	m := startLine.FindStringSubmatch(rig.AwaitText(j.t, "started ", j.output))
	return start{m[1], m[2], m[3]}
}

// state returns qstat's word for the job, or "" once it is gone.
func (j job) state() string {
	for line := range strings.Lines(j.run("qstat", "-u", "*")) {
		if fields := strings.Fields(line); fields[0] == j.id {
			return fields[4]
		}
	}
	return ""
}

func (j job) awaitState(state string) {
	j.t.Helper()
	rig.Await(j.t, fmt.Sprintf("job %s to be in state %q", j.id, state), func() (bool, string) {
		now := j.state()
		return now == state, now + "\n" + j.output()
	})
}

// waits checks that the scheduler has passed the job over, by seeing a later job through.
func (j job) waits() {
	j.t.Helper()
	later := j.submit()
	later.started()
	later.finish()
	j.awaitState("qw") // a host may be turning it away just now
	require.NotContains(j.t, j.output(), "started")
}

func (j job) finish() {
	j.t.Helper()
	j.cell.finish(j)
}

func (c *cell) finish(jobs ...job) {
	c.t.Helper()
	for _, j := range jobs {
		rig.Write(c.t, c.home("finish."+j.id), "", 0o644)
	}
	for _, j := range jobs {
		j.awaitState("")
	}
}

// placed runs a job for each request at once, and returns their nodes.
func (c *cell) placed(requests ...string) (nodes []string) {
	c.t.Helper()
	var jobs []job
	for _, request := range requests {
		jobs = append(jobs, c.submit(strings.Fields(request)...))
	}
	for _, j := range jobs {
		nodes = append(nodes, j.started().node)
	}
	c.finish(jobs...)
	return nodes
}

func (c *cell) devicesFor(options ...string) string {
	c.t.Helper()
	j := c.submit(options...)
	defer j.finish()
	return j.started().devices
}

// refused waits until qstat -j gives a reason why the job did not start.
func (j job) refused(reason string) {
	j.t.Helper()
	rig.AwaitText(j.t, reason, func() string { return j.try("qstat", "-j", j.id).Stdout })
	require.NotContains(j.t, j.output(), "started")
}

// refusals returns qmaster's line for each time that a host has turned the job away.
func (j job) refusals() []string {
	return linesWith(rig.Read(j.dir+"/spool/qmaster/messages"), "job "+j.id+".1 failed on host")
}

// spooled returns the path of a file in the job's directory on node1.
func (j job) spooled(name string) string {
	return filepath.Join(j.dir, "spool/execd/node1/active_jobs", j.id+".1", name)
}

// client runs qrsh or qlogin, which must not hang.
func (c *cell) client(words ...string) rig.Result {
	c.t.Helper()
	r := c.user(append([]string{"timeout", "-s", "KILL", "100"}, words...)...)
	require.NotContains(c.t, []int{-1, 137}, r.Status, "%s hangs: %s", words, r.Stdout+r.Stderr)
	return r
}
