package main

import (
	"os"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/assign"
	"gpusensor/cmd/internal/config"
)

func (a *app) prologCommand() *cobra.Command {
	var relayed bool
	cmd := &cobra.Command{
		Use:   "prolog",
		Short: "Give a starting job its GPUs in a cell that version 0.1 set up (run by execd)",
		Long: `Prolog exits 0 once the job has its grant, 99 to requeue it, and 100 for a request that makes no sense.
It must be run through the launcher of version 0.1, which clears the submitter's environment.
"setup --apply" moves a cell from it to shepherd_cmd.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// $GPUSENSOR_CONFIG is not consulted: here it would be the submitter's.
			remarks, err := assign.Prolog(config.Source{Path: a.configFlag}, os.Getenv("SGE_JOB_SPOOL_DIR"), relayed)
			for _, remark := range remarks {
				warn(remark)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&relayed, "relayed", false, "the sensor, not the job's shepherd, has started the launcher")
	_ = cmd.Flags().MarkHidden("relayed")
	return cmd
}
