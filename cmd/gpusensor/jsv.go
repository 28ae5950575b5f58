package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/jsv"
	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/sge"
)

func (a *app) jsvCommand() *cobra.Command {
	var aliases []string
	cmd := &cobra.Command{
		Use:   "jsv",
		Short: "Check a job's GPU request for qsub (setup --jsv installs this)",
		Long:  "Jsv speaks the protocol of a job submission verifier on standard input and output. It rejects what why says can never be met.",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			jsv.Serve(os.Stdin, os.Stdout, func(s jsv.Submission) jsv.Result {
				settings, settingsErr := a.cellSettings()
				cell, err := sge.Open()
				if err != nil || settingsErr != nil || !s.MayWantGPU(append(aliases, settings.Report.Consumable)) {
					return jsv.Result{}
				}
				cell.Timeout = jsv.Deadline
				result := jsv.Check(s, cell, settings.Report)
				// qsub prints a warning on standard output, where a script expects the job's number alone.
				if slices.ContainsFunc(proc.Lineage(), func(pid int) bool { return proc.HasArgument(pid, "-terse") }) {
					result.Warnings = nil
				}
				return result
			})
		},
	}
	cmd.Flags().StringSliceVar(&aliases, "shortcuts", nil, "the `LIST` of shortcuts that the cell has for GPU complexes")
	return cmd
}
