package safefs

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Accepts reports whether an account is trusted. Names are looked up last, since that can take a server.
func (t Trust) Accepts(uid int) bool {
	if uid == 0 || uid == os.Geteuid() && !t.ForRoot || uid == systemOwner() {
		return true
	}
	if admin, err := t.Admin(); err == nil && admin.Uid == strconv.Itoa(uid) {
		return true
	}
	if !t.Condor {
		return false
	}
	condor, err := user.Lookup("condor")
	return err == nil && condor.Uid == strconv.Itoa(uid)
}

// systemOwner is root, under whatever id a user namespace shows it.
var systemOwner = sync.OnceValue(func() int {
	info, err := os.Stat("/")
	if err != nil {
		return 0
	}
	uid, _ := Owner(info)
	return uid
})

// trustedGroup accepts root's group, an owner's private group, and syslog's, which may write /var/log on Ubuntu.
func trustedGroup(gid, owner int) bool {
	if gid == 0 {
		return true
	}
	group, err := user.LookupGroupId(strconv.Itoa(gid))
	if err != nil {
		return false
	}
	account, err := user.LookupId(strconv.Itoa(owner))
	return group.Name == "syslog" || err == nil && group.Name == account.Username
}

var (
	adminLine = regexp.MustCompile(`(?m)^admin_user[ \t]+(\S+)`)
	admins    sync.Map // by common directory; Grid Engine too reads bootstrap only when it starts
)

// Admin returns the account that owns the cell's files. The cell is the one in this process's
// own environment, so its bootstrap file is taken at its word.
func (t Trust) Admin() (*user.User, error) {
	if known, ok := admins.Load(t.Common); ok {
		return known.(*user.User), nil
	}
	name := "root"
	if t.Common != "" {
		bootstrap, err := os.ReadFile(filepath.Join(t.Common, "bootstrap"))
		if err != nil {
			return nil, err
		}
		if match := adminLine.FindSubmatch(bootstrap); match != nil && !strings.EqualFold(string(match[1]), "none") {
			name = string(match[1])
		}
	}
	admin, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("the cell's admin user: %w", err)
	}
	admins.Store(t.Common, admin)
	return admin, nil
}

// AsOwner does work on files as the owner of the directory, since root may have no rights on a file server.
func (d Dir) AsOwner(work func() error) error {
	info, err := os.Stat(d.Path)
	if err != nil {
		return err
	}
	owner, _ := Owner(info)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Setfsuid(owner) // for this thread alone; it reports no failure
	defer func() { _ = unix.Setfsuid(os.Geteuid()) }()
	return work()
}
