package main

import (
	"os"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/prolog"
)

func (a *app) prologCommand() *cobra.Command {
	var relayed bool
	cmd := &cobra.Command{
		Use:   "prolog",
		Short: "Give a starting job its GPUs (run by execd; see setup --assign)",
		Long: `Prolog exits 0 once the job has its grant, 99 to requeue it, and 100 for a request that makes no sense.
It must be run through the launcher that "setup --assign" writes, which clears the submitter's environment.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// $GPUSENSOR_CONFIG is not consulted: here it would be the submitter's.
			hint, err := prolog.Run(config.Source{Path: a.configFlag}, os.Getenv("SGE_JOB_SPOOL_DIR"), relayed)
			if hint != "" {
				warn(hint)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&relayed, "relayed", false, "the sensor, not the job's shepherd, has started the launcher")
	_ = cmd.Flags().MarkHidden("relayed")
	return cmd
}
