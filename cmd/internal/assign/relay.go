package assign

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/store"
)

// relayPipe is in the host's spool.
const relayPipe = "gpusensor.relay"

// Relay runs in the sensor, and starts the prolog of each job whose launcher, of version 0.1, asks for that.
//
// execd puts a job's resource limits on its prolog too, and no Go program starts within an
// h_vmem of a gigabyte. The launcher then writes the job's name to a pipe that only the admin user can open.
func Relay(origin store.Origin) error {
	info, err := os.Stat(origin.Spool)
	if err != nil {
		return err
	}
	uid, gid := store.Owner(info)
	dir := store.Dir{Path: origin.Spool}
	var requests *os.File
	err = dir.AsOwner(func() (err error) {
		requests, err = openRelay(dir.Join(relayPipe))
		return err
	})
	if err != nil {
		return err
	}
	defer requests.Close()

	names := bufio.NewScanner(requests)
	for names.Scan() {
		task, err := spool.FindTask(dir, names.Text())
		if err != nil {
			continue
		}
		cmd := &exec.Cmd{
			Path: filepath.Join(origin.Common, gridengine.PrologLauncher),
			Args: []string{"prolog", "--relayed", config.Source{}.Defaults().Report.Host},
			Env:  []string{"SGE_JOB_SPOOL_DIR=" + task.Path()},
		}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
		}
		go func() { _ = cmd.Run() }() // the launcher that asked hears the outcome, or gives up
	}
	return names.Err()
}

func openRelay(path string) (*os.File, error) {
	_ = syscall.Mkfifo(path, 0o600) // it stays from one sensor to the next, so that a waiting launcher is heard
	f, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || info.Mode() != os.ModeNamedPipe|0o600 {
		_ = f.Close()
		return nil, fmt.Errorf("%s is not a private pipe: remove it", path)
	}
	return f, nil
}
