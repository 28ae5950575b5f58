package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/shepherd"
)

// envTime leaves a login, with the binary's start, under a second.
const envTime = 700 * time.Millisecond

// shellName leaves out SGE_HGR_ of a consumable with a dot in its name.
var shellName = regexp.MustCompile(`^\w+$`)

func (a *app) envCommand() *cobra.Command {
	var csh bool
	cmd := &cobra.Command{
		Use:   "env",
		Short: "Print the GPU variables of the job that this shell belongs to",
		Long: `Env is for qlogin sessions, which Grid Engine starts without their job's variables:

    eval "$(gpusensor env)"

It finds the job by the caller's ancestors or groups. Outside a job, or if that takes too long, it prints nothing and exits 0.`,
		Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			line := "export %s='%s'\n"
			if csh {
				line = "setenv %s '%s';\n" // backquotes join the lines
			}
			for _, variable := range a.sessionVariables() {
				if name, value, _ := strings.Cut(variable, "="); shellName.MatchString(name) {
					fmt.Printf(line, name, value)
				}
			}
		},
	}
	cmd.Flags().BoolVar(&csh, "csh", false, "print commands for csh")
	return cmd
}

func (a *app) sessionVariables() []string {
	found := make(chan []string, 1)
	go func() {
		defer close(found)
		if h, _ := a.host(); h.Spool != "" { // even broken settings may lead to the sensor
			found <- shepherd.SessionVariables(safefs.Dir{Path: h.Spool, Trust: safefs.Trust{Common: h.Common}})
		}
	}()
	select {
	case variables := <-found:
		return variables
	case <-time.After(envTime):
		return nil
	}
}
