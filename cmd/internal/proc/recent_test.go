package proc

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyRecentProcessesAreListedUntilTheIDsMayHaveComeRound(t *testing.T) {
	mark := NewMark(0)
	child := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, child.Start())
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	require.Contains(t, Since(mark), child.Process.Pid)
	require.NotContains(t, Since(NewMark(child.Process.Pid)), os.Getpid())

	mark.Forks -= 1 << 23
	require.Contains(t, Since(mark), os.Getpid())
	require.Contains(t, Since(Mark{}), os.Getpid())
	require.Equal(t, []bool{true, true, false}, []bool{between(900, 950, 20), between(900, 10, 20), between(900, 500, 20)})
}

func TestUserCannotNameAFence(t *testing.T) {
	require.Equal(t, "gpusensor-7", parseFence("3:cpu:/\n0::/system.slice/execd.service/gpusensor-7\n"))
	require.Empty(t, parseFence("0::/user.slice/user-1.slice/user@1.service/gpusensor-7\n"))
}

// A thread ends with a goroutine that has locked it, as one does that acts for a job's owner.
func TestChildOutlastsTheThreadThatAskedForIt(t *testing.T) {
	cmd, waits := Self(""), make(chan (<-chan error))
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", "read line"}
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	for range 20 { // so that any thread that has started the child is among those that end
		go func() {
			runtime.LockOSThread()
			var wait <-chan error
			if cmd.Process == nil {
				wait, _ = Start(cmd)
			}
			waits <- wait
		}()
		if wait := <-waits; wait != nil {
			defer func() { require.NoError(t, <-wait) }()
		}
	}
	_, err = input.Write([]byte("\n"))
	require.NoError(t, err)
}
