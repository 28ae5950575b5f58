package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
)

// moment is a flag that takes a date, a time or an age.
type moment struct{ time.Time }

func (m *moment) Type() string   { return "T" }
func (m *moment) String() string { return "" }

func (m *moment) Set(text string) (err error) {
	m.Time, err = records.ParseTime(text, time.Now())
	return err
}

const usualDays = 30

// period is the flags that choose one.
type period struct {
	since, until moment
	month        string
}

func (p *period) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(&p.since, "since", "the period's start (default: 30 days before its end)")
	cmd.Flags().Var(&p.until, "until", "its end (default: now)")
	cmd.Flags().StringVar(&p.month, "month", "", "the period is this `YYYY-MM`, or last-month, in local time")
}

func (p period) bounds(cmd *cobra.Command) (since, until time.Time, err error) {
	if cmd.Flags().Changed("month") {
		if cmd.Flags().Changed("since") || cmd.Flags().Changed("until") {
			return since, until, misuse(errors.New("--month does not go with --since or --until"))
		}
		if since, err = records.ParseMonth(p.month, time.Now()); err != nil {
			return since, until, misuse(fmt.Errorf("--month: %w", err))
		}
		return since, records.NextMonth(since), nil
	}
	until = cmp.Or(p.until.Time, time.Now())
	if since = cmp.Or(p.since.Time, until.AddDate(0, 0, -usualDays)); !since.Before(until) {
		err = misuse(fmt.Errorf("--since (%s) must lie before --until (%s)", since.Format(time.DateTime), until.Format(time.DateTime)))
	}
	return since, until, err
}

// glanceTime is how long a reader of the records waits for qmaster, which it can do without.
const glanceTime = 15 * time.Second

// gaps finds the hosts whose records may lack some of a period, and warns of them.
func gaps(folder *records.Folder, since, until time.Time) ([]records.Gap, error) {
	var senders []records.Sender
	if cell, err := sge.Open(); err == nil {
		cell.Timeout = glanceTime
		if senders, err = cluster.Senders(cell); err != nil {
			warn("a host that has never sent a record would go unnoticed: " + err.Error())
		}
	}
	found, err := folder.Gaps(since, until, time.Now(), senders)
	for _, gap := range found {
		warn(fmt.Sprintf("the records of %s are %s: %s", gap.Host, gap.State, gap.Reason))
	}
	return found, err
}

// cellSettings returns those that the cell's hosts use, unless others are named.
func (a *app) cellSettings() (config.Settings, error) {
	src := a.source()
	src.Path = cmp.Or(src.Path, plan.HostSettings())
	return src.Load()
}

// records opens the folder that the cell's hosts write to.
func (a *app) records() (*records.Folder, error) {
	settings, err := a.cellSettings()
	if err != nil {
		return nil, err
	}
	path := settings.Records().Path
	switch _, err := os.Stat(path); {
	case path == "" && settings.RecordsDir != "":
		return nil, fmt.Errorf(`no records are kept, since %s has records_dir = "off"`, settings.Path)
	case path == "":
		return nil, errors.New("no Grid Engine cell: SGE_ROOT is not set (source the cell's settings.sh, or set records_dir)")
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there are no records, since %s does not exist (gpusensor setup --apply makes it)", path)
	}
	return &records.Folder{Path: path, Rates: settings.Rates}, nil
}

func warnOfSkipped(from *records.Folder) {
	if from.Skipped > 0 {
		warn(fmt.Sprintf("lines that are damaged, or from a newer gpusensor, were skipped: %d", from.Skipped))
	}
}

// printReport prints what was read from a folder, as JSON or else by write.
func printReport[T records.Job | records.Totals | records.History](from *records.Folder, report T, layout string, write func(io.Writer) error) error {
	defer warnOfSkipped(from)
	if layout == "json" {
		return json.NewEncoder(os.Stdout).Encode(report)
	}
	return write(os.Stdout)
}
