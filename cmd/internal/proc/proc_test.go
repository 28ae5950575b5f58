package proc

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const jobScope = "ocs-jobs.slice/ocs.12.scope"

func TestScopeOfAProcess(t *testing.T) {
	for cgroups, want := range map[string]string{
		"0::/ocs.slice/" + jobScope + "\n":                                    jobScope,
		"0::/ocs.slice/" + jobScope + "/container\n":                          jobScope,
		"4:memory:/\n1:name=systemd:/ocs.slice/" + jobScope + "\n0::/\n":      jobScope,
		"0::/user.slice/user-7.slice/user@7.service/ocs.slice/" + jobScope:    "",
		"0::/user.slice/user-7.slice/session-1.scope/ocs.slice/" + jobScope:   "user-7.slice/session-1.scope",
		"0::/system.slice/sshd.service\n5:pids:/ocs.slice/" + jobScope + "\n": "",
	} {
		require.Equal(t, want, parseScope(cgroups), cgroups)
	}
}

func TestAncestors(t *testing.T) {
	const gone = 1 << 30
	require.Equal(t, os.Getppid(), Lineage()[0])
	require.Empty(t, Tree{}.Ancestors(gone))
	require.Equal(t, append([]int{os.Getpid()}, Lineage()...), Tree{gone: os.Getpid()}.Ancestors(gone))
	require.Len(t, Tree{gone: gone + 1, gone + 1: gone}.Ancestors(gone), maxDepth)
}

func FuzzScope(f *testing.F) {
	f.Add("ocs.slice/" + jobScope)
	f.Fuzz(func(t *testing.T, own string) {
		// The kernel allows no newline in the name of a cgroup.
		require.Empty(t, parseScope("0::/user.slice/user@7.service/"+strings.ReplaceAll(own, "\n", "")), "a user cannot name a scope")
	})
}
