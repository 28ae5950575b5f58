package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/records"
)

const timesHelp = "T is a date (which means its first moment), a time, an age such as 7d or 12h,\nor today, yesterday or last-month."

func (a *app) usageCommand() *cobra.Command {
	var p period
	var q records.Query
	by, layout := []string{string(records.ByUser)}, "table"
	cmd := &cobra.Command{
		Use:     "usage",
		Short:   "Sum the cell's GPU use, and what it costs",
		Long:    "Usage sums the records of finished and running jobs. A job that straddles the\nperiod's start or end counts for the part inside.\n" + timesHelp,
		Example: "  gpusensor usage --since 7d\n  gpusensor usage --month 2026-03 --by project,model --format csv",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if q.Since, q.Until, err = p.bounds(cmd); err != nil {
				return err
			}
			if q.By, err = parseKeys(by); err != nil {
				return misuse(err)
			}
			if cmd.Flags().Changed("user") && len(q.Users) == 0 || cmd.Flags().Changed("project") && len(q.Projects) == 0 {
				return misuse(errors.New("--user and --project each need a name"))
			}
			for _, names := range [][]string{q.Users, q.Projects} {
				for i := range names {
					names[i] = strings.TrimSpace(names[i])
				}
			}
			folder, err := a.records()
			if err != nil {
				return err
			}
			totals, err := folder.Totals(q)
			if err == nil {
				totals.Gaps, err = gaps(folder, q.Since, q.Until)
			}
			if err != nil {
				return err
			}
			if p.month != "" && q.Until.After(time.Now()) {
				warn("that month has not ended")
			}
			if len(totals.Rows) == 0 && len(q.Users)+len(q.Projects) > 0 {
				warn("no job of the period matches --user and --project")
			}
			if len(totals.Unpriced) > 0 {
				warn(fmt.Sprintf("%s GPU-hours are in no cost, since [rate] lacks %s", totals.Total.Unpriced, strings.Join(totals.Unpriced, ", ")))
			}
			if layout == "csv" {
				return printReport(folder, totals, layout, totals.WriteCSV)
			}
			return printReport(folder, totals, layout, totals.WriteTable)
		},
	}
	p.addFlags(cmd)
	cmd.Flags().StringSliceVar(&by, "by", by, "the `KEYS` to sum by: user, project, model, host, queue, job")
	cmd.Flags().StringSliceVar(&q.Users, "user", nil, "count only the jobs of these `USERS`")
	cmd.Flags().StringSliceVar(&q.Projects, "project", nil, "count only the jobs of these `PROJECTS`")
	addChoice(cmd, &layout, "format", "what to print", "table", "json", "csv")
	return cmd
}

func parseKeys(words []string) (keys []records.Key, err error) {
	for _, word := range words {
		key := records.Key(strings.ToLower(strings.TrimSpace(word)))
		if !slices.Contains(records.AllKeys(), key) || slices.Contains(keys, key) {
			return nil, fmt.Errorf("--by takes each of %v at most once, and not %.40q", records.AllKeys(), word)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("--by names no key")
	}
	return keys, nil
}
