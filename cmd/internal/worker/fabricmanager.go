package worker

import (
	"os"
	"slices"

	"gpusensor/cmd/internal/proc"
	"gpusensor/sensor"
)

const (
	fabricManagerName = "nv-fabricmanager"
	commandLength     = 15 // the kernel keeps no more of a name
)

// fabricManager looks for the daemon without which CUDA does not start on a host with NVSwitches.
type fabricManager struct {
	pid    int // where it was last found, which spares a search
	missed bool
}

// absent is false for a user from whom /proc hides the daemons.
func (m *fabricManager) absent() bool {
	if _, seesAll := proc.ReadStat(1); !seesAll || m.pid != 0 && isFabricManager(m.pid) {
		return false
	}
	pids := proc.Since(proc.Mark{})
	at := slices.IndexFunc(pids, isFabricManager)
	if m.pid, m.missed = 0, at < 0; !m.missed {
		m.pid = pids[at]
	}
	return m.missed
}

// isFabricManager goes by the account too, since any user can take a name.
func isFabricManager(pid int) bool {
	if uid, _ := proc.Credentials(pid); !sensor.SystemAccount(uid) && (uid == nil || *uid != os.Getuid()) {
		return false
	}
	stat, ok := proc.ReadStat(pid)
	return ok && !stat.Zombie && (stat.Command == fabricManagerName[:commandLength] || proc.Name(pid) == fabricManagerName)
}
