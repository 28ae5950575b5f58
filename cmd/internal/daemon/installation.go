package daemon

import (
	"bytes"
	"os"
	"path/filepath"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/format/loadvalue"
)

const (
	loginScripts     = "/etc/profile.d/*.sh"
	installCheckTime = 10 * time.Second
)

// installation is what doctor cannot see of a host from elsewhere.
type installation struct {
	binary, login string
	checked       time.Time
}

func (i *installation) follow(now time.Time) {
	if now.Sub(i.checked).Abs() < installCheckTime {
		return
	}
	i.binary, i.checked = config.Version(), now
	path, _ := os.Executable()
	running, runningErr := os.Stat("/proc/self/exe")
	if onDisk, err := os.Stat(path); err == nil && (runningErr != nil || !os.SameFile(running, onDisk)) {
		i.binary = loadvalue.Replaced
	}
	if i.login == "" || !callsEnv(i.login) {
		i.login = findLoginScript()
	}
}

func findLoginScript() string {
	paths, _ := filepath.Glob(loginScripts)
	for _, path := range paths {
		if callsEnv(path) {
			return path
		}
	}
	return ""
}

func callsEnv(path string) bool {
	script, _ := os.ReadFile(path)
	return bytes.Contains(script, []byte("gpusensor env"))
}
