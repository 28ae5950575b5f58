package main

import (
	"github.com/spf13/cobra"
)

func (a *app) historyCommand() *cobra.Command {
	var host string
	var since moment
	layout := "table"
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "List when the cell's cards failed, were drained and came back",
		Long:    "History reads the cell's records, and ends with the cards that have failed more than once and what manage has done.\n" + timesHelp,
		Example: "  gpusensor history --host node7 --since 90d",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			folder, err := a.records()
			if err != nil {
				return err
			}
			history, err := folder.History(host, since.Time)
			if err != nil {
				return err
			}
			return printReport(folder, history, layout, history.WriteTable)
		},
	}
	cmd.Flags().StringVar(&host, "host", "", "list only the cards of host `H`")
	cmd.Flags().Var(&since, "since", "leave out what came before (default: nothing)")
	addChoice(cmd, &layout, "format", "what to print", "table", "json")
	return cmd
}
