// Gpusensor is a GPU load sensor for Grid Engine and HTCondor.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/meter"
	"gpusensor/cmd/internal/shepherd"
	"gpusensor/cmd/internal/worker"
	"gpusensor/format"
)

const (
	statusFailed = 1
	statusUsage  = 2
)

// exitStatus ends the program with that status, all having been said.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// usageError is a mistake in the command line.
type usageError struct{ error }

func misuse(cause error) error { return usageError{cause} }

// app holds what all commands share.
type app struct {
	configFlag string
	condor     bool // the command is one of HTCondor's
	running    bool // the command line has been accepted
}

func (a *app) source() config.Source {
	src := config.Named(a.configFlag)
	src.Condor = a.condor
	return src
}

func (a *app) host() (*local.Host, error) { return local.Open(a.source()) }

func main() {
	if len(os.Args) == 2 && os.Args[1] == worker.Argument {
		worker.Main()
		return
	}
	if len(os.Args) < 2 || os.Args[1] != "exec" { // whose command keeps the user's
		syscall.Umask(0o022) // what is stored must be readable by all, and writable by its owner alone
	}
	if len(os.Args) == 2 && os.Args[1] == meter.Argument {
		meter.Main()
		return
	}
	a := &app{}
	cmd, err := a.root().ExecuteC()
	os.Exit(a.finish(cmd, err))
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "gpusensor",
		Short: "GPU load sensor for Grid Engine and HTCondor",
		Long: `With no command, gpusensor speaks Grid Engine's load-sensor protocol: each line on standard input
gets one report of this host's NVIDIA cards, until "quit" or the end of input.

Settings come from the first of --config, $GPUSENSOR_CONFIG, /etc/gpusensor.toml and
$SGE_ROOT/$SGE_CELL/common/gpusensor.toml. None is needed.

The exit status is 0 when done, 1 on failure and 2 for wrong usage, except from check.`,
		Version:           config.Version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		PersistentPreRun:  func(*cobra.Command, []string) { a.running = true },
		Run:               func(*cobra.Command, []string) { a.serve() },
	}
	root.PersistentFlags().StringVar(&a.configFlag, "config", "", "read settings from `FILE`")
	cobra.EnableCommandSorting = false
	addGroup(root, "For users:", a.clusterCommand(), a.whyCommand(), a.jobCommand(), a.usageCommand(), a.envCommand(), a.execCommand())
	addGroup(root, "For administrators, on a GPU host:",
		a.showCommand(), a.checkCommand(), a.drainCommand(), a.undrainCommand(), a.pauseCommand(), a.resumeCommand())
	addGroup(root, "For administrators of the cell:",
		a.setupCommand(), a.doctorCommand(), a.manageCommand(), a.historyCommand(), a.reportCommand(), a.complexesCommand())
	addGroup(root, "For HTCondor sites:", a.condorCommand())
	for _, forLaunchers := range []*cobra.Command{a.shepherdCommand(), a.jsvCommand(), a.adoptCommand(), a.trialCommand()} {
		forLaunchers.Hidden = true
		root.AddCommand(forLaunchers)
	}
	fitHelp(root)
	return root
}

// finish reports an error in the way that the command's caller expects, and returns the exit status.
func (a *app) finish(cmd *cobra.Command, err error) int {
	if status, said := errors.AsType[exitStatus](err); said || err == nil {
		return int(status)
	}
	if cmd.Name() == "check" {
		fmt.Println(format.CheckLine(format.CheckUnknown, err.Error()))
		return int(format.CheckUnknown)
	}
	warn(err.Error())
	if cmd.Name() == "shepherd" {
		return shepherd.Status(err)
	}
	if _, usage := errors.AsType[usageError](err); usage || !a.running {
		fmt.Fprintf(os.Stderr, "Try '%s --help'.\n", cmd.CommandPath())
		return statusUsage
	}
	return statusFailed
}

// warn prints a message that may quote a file or another program.
func warn(message string) {
	var text format.Sheet
	for line := range strings.Lines("gpusensor: " + message) {
		text.Text(format.Printable(strings.Trim(line, "\t\n")))
	}
	_ = text.Print(os.Stderr) // there is nowhere else to say so
}
