package meter

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge/spool"
)

// account is what is known of a running job, as of its last reading.
type account struct {
	task    spool.Task
	figures records.Figures
	seen    time.Time
	cards   float64 // that it holds
}

func newAccount(task spool.Task, r *run) account {
	a := account{task: task, seen: r.Seen}
	var total records.Sum
	for i := range r.Tallies {
		t := &r.Tallies[i]
		total.Add(new(t.Sum.Figures()), 1)
		if t.Held {
			a.cards += t.Part
		}
	}
	a.figures = total.Figures()
	return a
}

// lines returns the figures of a job that ends now.
func (a account) lines() string {
	f := a.figures
	text := fmt.Sprintf("gpu_seconds=%.3f\n", f.GPUSeconds+a.cards*max(time.Since(a.seen).Seconds(), 0))
	if f.PeakBytes != nil {
		text += fmt.Sprintf("gpu_peak_memory_bytes=%d\n", *f.PeakBytes)
	}
	for name, figure := range map[string]*float64{"gpu_util_percent": f.Util, "gpu_energy_joules": f.Joules, "gpu_idle_seconds": f.IdleSeconds} {
		if figure != nil {
			text += fmt.Sprintf("%s=%.3f\n", name, *figure)
		}
	}
	return text
}

// accountant adds a job's figures to its usage file, between the shepherd's writing it and execd's reading it, which is
// half a second on average. An epilog would never be late, but would fail a job that has removed its working directory.
type accountant struct {
	descriptor int
	events     *os.File

	mu       sync.Mutex
	accounts map[int]account // by watch
}

func newAccountant() (*accountant, error) {
	descriptor, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	a := &accountant{descriptor: descriptor, events: os.NewFile(uintptr(descriptor), "inotify")}
	go a.listen()
	return a, nil
}

// expect replaces the accounts. The kernel ends a watch when its directory goes.
func (a *accountant) expect(accounts []account) {
	watched := map[int]account{}
	for _, due := range accounts {
		if watch, err := unix.InotifyAddWatch(a.descriptor, due.task.Path(), unix.IN_CLOSE_WRITE); err == nil {
			watched[watch] = due
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.accounts = watched
}

func (a *accountant) listen() {
	buffer := make([]byte, 4096)
	for {
		n, err := a.events.Read(buffer)
		if err != nil {
			return
		}
		for rest := buffer[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			var event unix.InotifyEvent
			header, _ := binary.Decode(rest, binary.NativeEndian, &event) // the kernel gives whole events
			name := strings.TrimRight(string(rest[header:header+int(event.Len)]), "\x00")
			rest = rest[header+int(event.Len):]
			if name == spool.UsageFile {
				a.settle(int(event.Wd))
			}
		}
	}
}

func (a *accountant) settle(watch int) {
	a.mu.Lock()
	due, found := a.accounts[watch]
	a.mu.Unlock()
	if found {
		_ = due.task.AddUsage(due.lines()) // the job's record has the figures in any case
	}
}
