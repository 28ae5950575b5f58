package main

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/shepherd"
)

func (a *app) adoptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt",
		Short: "Put an ssh login into its user's job (run by pam_exec)",
		Long: `Adopt moves the login that runs it behind the fence of its user's newest GPU job on this host. If there is none,
it closes all cards to the login. It leaves root alone, and exits 0 whatever happens, so that it never fails a login.`,
		Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			name, phase := os.Getenv("PAM_USER"), os.Getenv("PAM_TYPE")
			os.Clearenv() // a user can add to PAM's
			if err := a.adopt(name, phase); err != nil {
				warn(err.Error())
				settings, _ := a.source().Load() // at worst, the line goes to syslog
				_ = settings.WriteLog(fmt.Sprintf("time=%s level=WARN msg=\"a login was not adopted\" user=%q reason=%q\n", time.Now().Format(time.RFC3339), name, err))
			}
		},
	}
}

func (a *app) adopt(name, phase string) error {
	if name == "" {
		return errors.New("PAM_USER is not set: this command is for pam_exec")
	}
	account, err := user.Lookup(name)
	if err != nil || account.Uid == "0" || phase != "" && phase != "open_session" {
		return err
	}
	login := proc.Ancestor(os.Getppid(), func(_ int, stat proc.Stat) bool { return stat.Command != "timeout" })
	if login <= 1 {
		return errors.New("the login has ended")
	}
	latest, settings := a.lastPublished()
	return shepherd.Adopt(login, account.Username, latest, settings.SysfsRoot)
}
