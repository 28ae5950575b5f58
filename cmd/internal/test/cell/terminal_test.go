//go:build cluster

package cell

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestOutputFitsATerminalAndIsWholeInAPipe(t *testing.T) {
	const long = "gpu-north-hall-2-rack-17-chassis-04.research.example.org"
	c := newCell(t, "mixed", "mig")
	c.addQueue("low.q", "node1")
	c.configure("share = true", `guest_queues = ["low.q"]`, "[rate]\nt4 = 1\nl40s = 2\na100 = 3")
	c.setup("--assign")
	rig.Append(t, c.dir+"/etc/hosts", "10.78.0.1 "+long+"\n")
	c.shell(`SGE_SINGLE_LINE=1 qconf -se node1 | grep -Ev '^(load_values|processors)' | sed 's/^hostname.*/hostname ` + long + `/' >host; qconf -Ae host`)
	c.run(rig.Binary, "drain", "--host", "node1", "2", "--reason", strings.Repeat("its fan rattles, ", 6))
	guest := c.submit("-q", "low.q", "-N", strings.Repeat("long_name", 7), "-l", "gpu=3,h=node1")
	guest.started()
	owner := c.submit("-q", "all.q", "-l", "gpu=1,gpu.l40s=1")
	rig.AwaitText(t, "requeue", func() string { return c.manage() })
	rig.AwaitText(t, "GPU-hours", func() string { return c.try(rig.Binary, "job", guest.id).Stdout })
	c.shell(`cd sge/default/common/gpusensor-records; mkdir ` + long + `; for f in node1*/*.jsonl; do sed 's/node1.cell.test/` + long + `/' $f >` + long + `/${f#*/}; done`)

	colours := regexp.MustCompile("\x1b\\[[0-9]*m")
	onTerminal := func(command string) string {
		out := colours.ReplaceAllString(c.run("script", "-qec", "stty cols 80 rows 24; "+rig.Binary+" "+command, "/dev/null"), "")
		for line := range strings.SplitSeq(out, "\r\n") {
			require.LessOrEqual(t, utf8.RuneCountInString(line), 80, "%s:\n%s", command, out)
		}
		return out
	}
	for command, want := range map[string]string{
		"cluster": "its fan rattles", "cluster --by host": "node2", "cluster --free": "qsub -l gpu_mig.", "cluster --idle": "", "job " + guest.id: "l40s",
		"usage --by user,project,model,host,queue,job": "COST", "history": "its fan rattles", "why " + owner.id: "held", "why -l gpu=9": "never", "manage": "needs its cards",
	} {
		require.Contains(t, onTerminal(command), want)
	}
	require.Regexp(t, `(?s)FREE MEMORY +HOST STATUS +JOBS +USERS +IDLE +NOTES.*`+long, c.run(rig.Binary, "cluster"))
}
