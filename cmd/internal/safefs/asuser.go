package safefs

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

type account struct {
	uid, gid int
	groups   []int
}

func findAccount(name string) (account, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return account{}, err
	}
	groups, _ := found.GroupIds() // without them a file or a card may be denied
	var ids []int
	for _, id := range append([]string{found.Uid, found.Gid}, groups...) {
		n, err := strconv.Atoi(id)
		if err != nil {
			return account{}, fmt.Errorf("the account %s: %w", name, err)
		}
		ids = append(ids, n)
	}
	return account{ids[0], ids[1], ids[1:]}, nil
}

// AsUser does work with an account's rights, on a thread that ends with the calling goroutine. A process
// would be the account's to trace and to keep, outside any fence; a thread whose saved id is root's is not.
func AsUser(name string, work func() error) error {
	a, err := findAccount(name)
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	// The usual wrappers would change every thread.
	setEffective := func(call uintptr, id int) error {
		const unchanged = ^uintptr(0)
		if _, _, errno := syscall.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
			return errno
		}
		return nil
	}
	own := os.Geteuid()
	if own == a.uid {
		return work()
	}
	if err := setEffective(syscall.SYS_SETRESUID, 0); err != nil {
		return fmt.Errorf("only root can act as %s: %w", name, err)
	}
	if err = errors.Join(unix.Setgroups(a.groups), setEffective(syscall.SYS_SETRESGID, a.gid), setEffective(syscall.SYS_SETRESUID, a.uid)); err == nil {
		err = work()
	}
	// The ids are restored because this may be the main thread, which outlives the goroutine.
	return errors.Join(err, setEffective(syscall.SYS_SETRESUID, 0), setEffective(syscall.SYS_SETRESUID, own))
}
