package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/records"
)

const usualDays = 30

func (a *app) usageCommand() *cobra.Command {
	var since, until moment
	by, layout := string(records.ByUser), "table"
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Sum the cell's GPU use",
		Long: `Usage sums the records of finished and running jobs. A job that straddles --since or --until counts for the part inside.
T is a date (which means its first moment), a time, or an age such as 7d or 12h.`,
		Example: "  gpusensor usage --since 7d\n  gpusensor usage --since 2026-03 --until 2026-04 --by project --format csv",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			end := cmp.Or(until.Time, time.Now())
			start := cmp.Or(since.Time, end.AddDate(0, 0, -usualDays))
			if !start.Before(end) {
				return misuse(fmt.Errorf("--since (%s) must lie before --until (%s)", start.Format(time.DateTime), end.Format(time.DateTime)))
			}
			folder, err := a.records()
			if err != nil {
				return err
			}
			totals, err := folder.Totals(start, end, records.Key(by))
			if err != nil {
				return err
			}
			if layout == "csv" {
				return printReport(folder, totals, layout, totals.WriteCSV)
			}
			return printReport(folder, totals, layout, totals.WriteTable)
		},
	}
	cmd.Flags().Var(&since, "since", "the period's start (default: 30 days before its end)")
	cmd.Flags().Var(&until, "until", "its end (default: now)")
	addChoice(cmd, &by, "by", "what to sum by", string(records.ByUser), string(records.ByProject), string(records.ByModel), string(records.ByHost))
	addChoice(cmd, &layout, "format", "what to print", "table", "json", "csv")
	return cmd
}
