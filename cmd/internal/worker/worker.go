// Package worker runs NVML in a child process, the only one that may hang, crash or be replaced.
package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/nvmlx"
	"gpusensor/sensor"
)

// Argument makes the binary a worker.
const Argument = "__worker"

const (
	// The pipes are not stdin and stdout, because the library may print.
	requestFD, messageFD = 3, 4
	rescanTime           = 10 * time.Minute
	maxOpenFiles         = 4096
)

// message goes from the worker to its parent. An empty one says that calls are still returning.
type message struct {
	Bus      *[]sensor.BusCard `json:",omitempty"`
	Reading  *sensor.Reading   `json:",omitempty"`
	Age      time.Duration     `json:",omitempty"` // of the reading, since times lose their monotonic part on the way
	Xid      *xid              `json:",omitempty"` // sent at any time
	Queued   bool              `json:",omitempty"` // much of the time went in waiting for other readers, who did finish
	Starting bool              `json:",omitempty"` // the reading lacks a card that has yet to answer for the first time
	Outdated bool              `json:",omitempty"` // only a new process can see the present library or cards
}

type xid struct {
	UUID string
	Code int
}

type worker struct {
	reader    *nvmlx.Reader
	loaded    bool
	hold      state.Hold
	probeLock *os.File
	admitted  bool // no pause was in force when the hold was taken

	fabricManager    fabricManager
	bus              nvmlx.Bus
	busSize, devices int
	scanned          time.Time

	mu       sync.Mutex // guards the rest, as calls return on several threads
	out      *json.Encoder
	lastSent time.Time
	quiet    time.Duration
}

// Main serves requests until the parent goes away.
func Main() {
	_ = os.WriteFile("/proc/self/comm", []byte("gpusensor-nvml"), 0) // in place of "exe"
	// The library may run nvidia-modprobe, which must not inherit the pipes.
	syscall.CloseOnExec(requestFD)
	syscall.CloseOnExec(messageFD)
	// NVML sizes a table by this limit, which Go has raised as far as it goes.
	if limit := (syscall.Rlimit{}); syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		limit.Cur = min(limit.Cur, maxOpenFiles)
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	}

	debug.SetGCPercent(50) // halves the smallest heap, of 4 MiB
	w := &worker{out: json.NewEncoder(os.NewFile(messageFD, "messages"))}
	for in := json.NewDecoder(os.NewFile(requestFD, "requests")); ; {
		var req Request
		if in.Decode(&req) != nil {
			return
		}
		w.mu.Lock()
		w.lastSent, w.quiet = time.Now(), req.Timeout/10
		w.mu.Unlock()
		w.send(w.answer(req))
	}
}

func (w *worker) send(m message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastSent = time.Now()
	_ = w.out.Encode(m) // if the parent is gone, the next request says so
}

func (w *worker) noteProgress() {
	w.mu.Lock()
	due := time.Since(w.lastSent) > w.quiet
	w.mu.Unlock()
	if due {
		w.send(message{})
	}
}

func (w *worker) answer(req Request) message {
	changed, scanErr := w.scan(req)
	// A reader keeps trying to load a library that was missing, so this goes on until it has one.
	if !w.loaded {
		if err := checkLibrary(req.Trust, req.Library); err != nil {
			return message{Reading: &sensor.Reading{Driver: sensor.Driver{Status: sensor.NoDriver, Reason: "cannot load the NVML library: " + err.Error()}}}
		}
	}
	if w.reader == nil {
		began := time.Now()
		w.takeProbeLock(req.Setup)
		if time.Since(began) > req.Timeout/10 {
			w.send(message{Queued: true})
		}
		w.reader = nvmlx.NewReader(req.Library, w.noteProgress, func(uuid string, code int) { w.send(message{Xid: &xid{uuid, code}}) })
	} else if changed || w.reader.Outdated() {
		return message{Outdated: true}
	}
	// The hold is taken before the pause is read. Then either this worker sees the pause, or the pause command sees the hold.
	if w.hold.Renew(req.Run) || !w.admitted {
		paused := state.Paused(req.Run)
		w.admitted = paused == nil
		if !w.admitted {
			return message{Reading: paused}
		}
	}

	reading := w.reader.Read(nvmlx.Options{
		CardTimeout: req.Timeout * 3 / 4, MaxSpan: req.Window / 40, MaxAge: req.maxAge(), Topology: req.Topology, SkipClock: !req.Clock, Persistence: req.Persistence,
	})
	w.loaded = w.loaded || reading.Driver.Status == sensor.OK
	if n := len(reading.Devices); n != w.devices {
		// A card that moves to or from another driver leaves the size of the bus as it was.
		if w.devices > 0 {
			w.scanned = time.Time{}
			_, scanErr = w.scan(req)
		}
		w.devices = n
	}
	if scanErr != nil {
		reading.Warning = scanErr.Error()
	}
	if reading.Driver.Status == sensor.OK && len(reading.Devices) > 0 {
		reading.Driver.UVMError = nvmlx.UVMError(req.SysfsRoot)
		// From Hopper on, the cards themselves tell of their fabric.
		if w.bus.Switches > 0 && slices.ContainsFunc(reading.Devices, func(d sensor.Device) bool { return d.Health.Fabric == "" }) {
			reading.Driver.NoFabricManager = w.fabricManager.absent()
		}
	}
	tree := proc.Tree{}
	for i := range reading.Devices {
		d := &reading.Devices[i]
		identify(d.Processes, tree, req.Condor)
		for _, in := range d.Instances {
			identify(in.Processes, tree, req.Condor)
		}
	}
	return message{Reading: &reading, Age: time.Since(reading.Time), Starting: w.reader.Starting()}
}

// checkLibrary comes before the loader, which runs a library's code. The loader's cache and its
// standard directories are root's own affair.
func checkLibrary(trust safefs.Trust, name string) error {
	if filepath.IsAbs(name) {
		if err := trust.Check(name); !safefs.Absent(err) {
			return err
		}
		return trust.Check(filepath.Dir(name)) // where nobody can put one there, the loader reports it missing
	}
	for dir := range strings.SplitSeq(os.Getenv("LD_LIBRARY_PATH"), ":") {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return trust.Check(filepath.Join(dir, name))
		}
	}
	return nil
}

// scan sends the bus if a scan is due, and reports whether its cards differ from those sent before.
// While the fabric manager is missed, it also looks out for the switches going to a guest.
func (w *worker) scan(req Request) (changed bool, err error) {
	if time.Since(w.scanned) < rescanTime && (!req.CountBus || !w.fabricManager.missed && nvmlx.BusSize(req.SysfsRoot) == w.busSize) {
		return false, nil
	}
	size := nvmlx.BusSize(req.SysfsRoot)
	bus, err := nvmlx.ScanBus(req.SysfsRoot)
	if err != nil {
		return false, err
	}
	changed = !slices.EqualFunc(bus.Cards, w.bus.Cards, func(a, b sensor.BusCard) bool { return a.BusID == b.BusID && a.Foreign == b.Foreign })
	w.bus, w.busSize, w.scanned, w.fabricManager.missed = bus, size, time.Now(), false
	w.send(message{Bus: new(append([]sensor.BusCard{}, bus.Cards...))})
	return changed, nil
}

func (w *worker) takeProbeLock(setup Setup) {
	for _, path := range setup.ProbeLocks {
		if path == "" { // the sensor's own worker waits for none
			return
		}
		if f, err := setup.Run.Trust.OpenLock(path); err == nil {
			w.probeLock = f
			_ = safefs.Lock(context.Background(), f) // the parent ends the wait
			return
		}
	}
}

// identify runs here because /proc can block on a process that is stuck in the driver.
func identify(processes []sensor.Process, tree proc.Tree, condor bool) {
	for i := range processes {
		p := &processes[i]
		p.Name = proc.Name(p.PID)
		p.UID, p.Groups = proc.Credentials(p.PID)
		if !condor {
			p.Scope, p.Fence = proc.Cgroups(p.PID)
			p.Parents = tree.Ancestors(p.PID)
		} else if starter := proc.Ancestor(p.PID, isStarter); starter != 0 {
			p.Job = fmt.Sprintf("starter-%d", starter)
		}
	}
}

// isStarter also wants a startd as the parent, since a name alone is easily taken.
func isStarter(_ int, stat proc.Stat) bool {
	if stat.Command != "condor_starter" {
		return false
	}
	parent, _ := proc.ReadStat(stat.Parent)
	return parent.Command == "condor_startd"
}
