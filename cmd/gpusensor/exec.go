package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/shepherd"
)

func (a *app) execCommand() *cobra.Command {
	var perRank bool
	cmd := &cobra.Command{
		Use:   "exec [--per-rank] -- COMMAND...",
		Short: "Run a command with this host's cards of the calling job",
		Long: `Exec sets the job's GPU variables as they are on this host, whatever an MPI launcher has copied in, and runs the command.
It fails outside a job that has been through assignment.`,
		Example: "  mpirun gpusensor exec --per-rank -- ./solver",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			session := a.session()
			if session == nil {
				return errors.New("this process belongs to no job that this host has assigned cards to: start ranks through qrsh -inherit, and not through ssh")
			}
			variables := session.Variables()
			if perRank {
				var err error
				if variables, err = session.RankVariables(); err != nil {
					return err
				}
			}
			return run(args, variables)
		},
	}
	cmd.Flags().BoolVar(&perRank, "per-rank", false, "divide the cards among this host's ranks")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// statusNotFound is a shell's for a command that it cannot run.
const statusNotFound = 127

func run(args, variables []string) error {
	for _, name := range shepherd.ShareNames() {
		_ = os.Unsetenv(name) // which fails for no name of ours
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
	path, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // the user's PATH may well have that
		warn(err.Error())
		return exitStatus(statusNotFound)
	}
	if err = syscall.Exec(path, args, os.Environ()); errors.Is(err, syscall.ENOEXEC) { // a script with no #! line
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, args[1:]...), os.Environ())
	}
	return fmt.Errorf("%s: %w", path, err)
}
