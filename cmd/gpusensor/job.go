package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/records"
)

func (a *app) jobCommand() *cobra.Command {
	layout := "table"
	cmd := &cobra.Command{
		Use:   "job ID[.TASK]",
		Short: "Show what a job has done with its GPUs",
		Long: `Job reads the cell's records, so any user may run it on any host that sees them, for a finished job or a running one.
The tasks of an array and the hosts of a parallel job are summed, and listed.`,
		Example: "  gpusensor job 4711\n  gpusensor job 4711.3 --format json",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if !records.IsJobID(args[0]) {
				return misuse(fmt.Errorf("%.40q is not a job's number, such as 4711 or 4711.3", args[0]))
			}
			folder, err := a.records()
			if err != nil {
				return err
			}
			job, err := folder.Job(args[0])
			if err != nil {
				return err
			}
			return printReport(folder, job, layout, job.WriteTable)
		},
	}
	addChoice(cmd, &layout, "format", "what to print", "table", "json")
	return cmd
}
