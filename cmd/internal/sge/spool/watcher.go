package spool

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Watcher wakes the sensor when a job comes or ends. What it misses is found at the next interval.
type Watcher struct {
	// Changed says that a job's directory has come or gone, and Exited that a followed process has ended.
	Changed, Exited chan struct{}

	inotify   int
	events    *os.File
	processes map[int]*os.File
}

// NewWatcher returns one that watches nothing yet.
func NewWatcher() *Watcher {
	return &Watcher{Changed: make(chan struct{}, 1), Exited: make(chan struct{}, 1), processes: map[int]*os.File{}}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// WatchJobs can be called again, since the directory may have been made anew.
func (w *Watcher) WatchJobs(spool string) (err error) {
	if w.events == nil {
		if w.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return err
		}
		w.events = os.NewFile(uintptr(w.inotify), "inotify")
		go func() {
			for buffer := make([]byte, 4096); ; wake(w.Changed) {
				if _, err := w.events.Read(buffer); err != nil {
					return
				}
			}
		}()
	}
	// Under KEEP_ACTIVE only a job's file comes and goes.
	for _, pattern := range []string{filesDir, filesDir + "/*", filesDir + "/*/*"} {
		dirs, _ := filepath.Glob(filepath.Join(spool, pattern))
		for _, dir := range dirs {
			_, _ = unix.InotifyAddWatch(w.inotify, dir, unix.IN_CREATE|unix.IN_DELETE|unix.IN_ONLYDIR) // it may have gone already
		}
	}
	_, err = unix.InotifyAddWatch(w.inotify, filepath.Join(spool, jobsDir), unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE)
	return err
}

// Follow replaces the processes whose end is reported, once for each. Before Linux 5.3 none is, and a job ends with its directory.
func (w *Watcher) Follow(pids []int) {
	for pid, f := range w.processes {
		if !slices.Contains(pids, pid) {
			_ = f.Close()
			delete(w.processes, pid)
		}
	}
	for _, pid := range pids {
		if _, followed := w.processes[pid]; !followed {
			w.processes[pid] = w.follow(pid)
		}
	}
}

func (w *Watcher) follow(pid int) *os.File {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		if errors.Is(err, unix.ESRCH) {
			wake(w.Exited)
		}
		return nil
	}
	_ = unix.SetNonblock(fd, true) // or the read below fails at once
	f := os.NewFile(uintptr(fd), "pidfd")
	ended := func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	}
	go func() {
		if raw, err := f.SyscallConn(); err == nil && raw.Read(ended) == nil {
			wake(w.Exited)
		}
	}()
	return f
}

// Close ends all watching.
func (w *Watcher) Close() {
	w.Follow(nil)
	_ = w.events.Close()
}
