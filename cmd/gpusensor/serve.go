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
	sensor.Serve(os.Stdin, os.Stdout, d.Report)
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
