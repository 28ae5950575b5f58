package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/daemon"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

func (a *app) serve() {
	if isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr, `gpusensor: this is the load-sensor protocol. Press Enter for a report, or type "quit".
For a readable table run "gpusensor show"; for all commands, "gpusensor --help".`)
	} else {
		signal.Ignore(syscall.SIGHUP) // it shares execd's process group
	}
	signal.Ignore(syscall.SIGPIPE)

	var origin state.Origin
	if dir, err := os.Getwd(); err == nil && spool.Is(dir) {
		origin = state.Origin{Spool: dir, Common: config.CommonDir()}
	}
	d := daemon.Start(a.source(), origin, nil)
	defer d.Stop()
	sensor.Serve(requests(), os.Stdout, d.Report)
}

// requests opens execd's pipe anew, so that Go can poll it. A read that blocks keeps the runtime's monitor
// spinning for 10 ms after each reply, and standard input itself must go on blocking for the launcher.
func requests() *os.File {
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		if pipe, err := os.OpenFile("/proc/self/fd/0", os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			return pipe
		}
	}
	return os.Stdin
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
