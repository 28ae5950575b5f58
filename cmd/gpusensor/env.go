package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/shepherd"
	"gpusensor/cmd/internal/state"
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

It finds the job by the caller's ancestors, fence or groups. Outside a job, or if that takes too long, it prints nothing and exits 0.`,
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

// lastPublished prefers the stored snapshot, which takes no answer from the sensor. Even broken settings may lead to it.
func (a *app) lastPublished() (*state.Published, config.Settings) {
	src := a.source()
	settings, _ := src.Load()
	latest := state.Latest(settings.Run())
	if latest == nil {
		h, _ := a.host()
		return h.Latest, h.Settings
	}
	if src.Path == "" && latest.Settings != settings.Path && !latest.Condor {
		settings, _ = config.Source{Path: latest.Settings, Host: latest.Host, Common: latest.Common}.Load()
	}
	return latest, settings
}

func (a *app) session() *shepherd.Session {
	latest, _ := a.lastPublished()
	if latest == nil || latest.Spool == "" {
		return nil
	}
	return shepherd.FindSession(safefs.Dir{Path: latest.Spool, Trust: safefs.Trust{Common: latest.Common}})
}

func (a *app) sessionVariables() []string {
	found := make(chan []string, 1)
	go func() {
		defer close(found)
		if session := a.session(); session != nil {
			found <- session.Variables()
		}
	}()
	select {
	case variables := <-found:
		return variables
	case <-time.After(envTime):
		return nil
	}
}
