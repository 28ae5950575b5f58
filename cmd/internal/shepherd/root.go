package shepherd

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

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
