package main

import (
	"os"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/gridengine/setup"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong with a cell's GPU set-up, and say how to mend it",
		Long:  "Doctor changes nothing, and exits 1 if it finds anything.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			found, err := setup.Doctor(a.source().Path, os.Stdout)
			if found {
				return exitStatus(statusFailed)
			}
			return err
		},
	}
}
