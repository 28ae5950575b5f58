package proc

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
)

// Self prepares this very release, even after an upgrade, as a child that ends with this process.
func Self(argument string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"gpusensor", argument}, Dir: "/",
		Env: append(os.Environ(), "GOMAXPROCS=1"), // a second one only adds to the cost of each wake-up
		// Its own group spares it the terminal's signals, which would look like a crash.
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true},
	}
}

// Start starts such a child, and returns where the result of waiting for it comes. The kernel sends
// the signal when the starting thread ends, so that thread is kept for as long as the child lives.
func Start(cmd *exec.Cmd) (<-chan error, error) {
	withholdDescriptors()
	started, ended := make(chan error), make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			ended <- cmd.Wait()
		}
	}()
	return ended, <-started
}

// withholdDescriptors keeps what this process inherited from its children. execd leaves spare
// copies of its pipes open, and a stuck worker that held them would hide the sensor's exit.
func withholdDescriptors() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}
