package fence

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/procfs"
)

// cgroup is one in the hierarchy that controls devices.
type cgroup struct {
	dir string
	v1  bool
}

// known spares a sensor the reading of the mounts at each interval.
var known atomic.Pointer[cgroup]

func ownCgroup() (cgroup, error) {
	if own := known.Load(); own != nil {
		return *own, nil
	}
	return findOwnCgroup()
}

func findOwnCgroup() (cgroup, error) {
	own, err := cgroupOf(os.Getpid())
	if known.Store(nil); err == nil {
		known.Store(&own)
	}
	return own, err
}

// cgroupOf prefers version 1, since a host that mounts both uses that one for devices.
func cgroupOf(pid int) (cgroup, error) {
	self, err := procfs.NewProc(pid)
	if err != nil {
		return cgroup{}, err
	}
	groups, groupsErr := self.Cgroups()
	mounts, mountsErr := self.MountInfo()
	if err := errors.Join(groupsErr, mountsErr); err != nil {
		return cgroup{}, err
	}
	for _, v1 := range []bool{true, false} {
		at := slices.IndexFunc(groups, func(g procfs.Cgroup) bool {
			return v1 && slices.Contains(g.Controllers, "devices") || !v1 && g.HierarchyID == 0
		})
		for _, m := range mounts {
			_, devices := m.SuperOptions["devices"]
			if at < 0 || v1 && (m.FSType != "cgroup" || !devices) || !v1 && m.FSType != "cgroup2" {
				continue
			}
			if below, err := filepath.Rel(m.Root, groups[at].Path); err == nil && !strings.HasPrefix(below, "..") {
				return cgroup{filepath.Join(m.MountPoint, below), v1}, nil
			}
		}
	}
	return cgroup{}, errors.New("neither cgroup v2 nor the devices controller of v1 is mounted")
}

func (c cgroup) deny(dir string, denied []device) error {
	if !c.v1 {
		return attachFilter(dir, denied)
	}
	// In a cgroup that lists what is allowed, denying one device has no effect on a wildcard rule.
	list, err := os.ReadFile(filepath.Join(dir, "devices.list"))
	if err != nil || !strings.HasPrefix(string(list), "a ") {
		return cmp.Or(err, fmt.Errorf("the cgroup %s allows only listed devices", c.dir))
	}
	var rules []string
	for _, d := range denied {
		rules = append(rules, fmt.Sprintf("c %d:%d rwm", d.major, d.minor))
	}
	return write(dir, "devices.deny", rules...)
}
