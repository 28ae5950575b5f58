package assign

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

func credentials(name string) (*syscall.Credential, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	groups, _ := account.GroupIds() // without them a file or a card may be denied
	var ids []uint32
	for _, id := range append([]string{account.Uid, account.Gid}, groups...) {
		n, err := strconv.ParseUint(id, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("the account %s: %w", name, err)
		}
		ids = append(ids, uint32(n))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[1:]}, nil
}

// become gives up root for good.
func become(name string) error {
	c, err := credentials(name)
	if err != nil {
		return err
	}
	var groups []int
	for _, gid := range c.Groups {
		groups = append(groups, int(gid))
	}
	return errors.Join(syscall.Setgroups(groups), syscall.Setgid(int(c.Gid)), syscall.Setuid(int(c.Uid)))
}

// shelveRoot is for a child of execd, whose real user is root and whose effective one is the admin user. Grid Engine's
// commands would take that for a set-user-id trick, so root is moved to the saved id, where asRoot finds it.
func shelveRoot() error {
	uid, gid := os.Geteuid(), os.Getegid()
	return errors.Join(syscall.Setregid(gid, gid), syscall.Setresuid(uid, uid, os.Getuid()))
}

func asRoot(work func() error) error {
	if err := syscall.Seteuid(0); err != nil {
		return fmt.Errorf("execd does not run as root: %w", err)
	}
	return errors.Join(work(), syscall.Seteuid(os.Getuid()))
}
