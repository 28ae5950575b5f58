package main

import (
	"os"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/doctor"
	"gpusensor/cmd/internal/plan"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong with the set-up, and say how to mend it",
		Long:  "Doctor changes nothing, and exits 1 if it finds anything.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			found, err := doctor.Run(plan.Options{Settings: a.source().Path, CronDir: plan.CronDir}, os.Stdout)
			if found {
				return exitStatus(statusFailed)
			}
			return err
		},
	}
}
