package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/report"
	"gpusensor/cmd/internal/sge"
)

func (a *app) reportCommand() *cobra.Command {
	var p period
	output, layout := "", "html"
	cmd := &cobra.Command{
		Use:     "report",
		Short:   "Write a page on demand, waits and losses, for planning",
		Long:    "Report writes one page that needs no server, from the records and the jobs that\nwait now.\n" + timesHelp,
		Example: "  gpusensor report --month last-month --output gpus.html",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			since, until, err := p.bounds(cmd)
			if err != nil {
				return err
			}
			folder, err := a.records()
			if err != nil {
				return err
			}
			cell := a.cellForReport()
			if cell.Gaps, err = gaps(folder, since, until); err != nil {
				return err
			}
			r, err := report.Make(folder, cell, since, until, time.Now())
			if err != nil {
				return err
			}
			warnOfSkipped(folder)
			var text bytes.Buffer
			if layout == "json" || !cmd.Flags().Changed("format") && strings.EqualFold(filepath.Ext(output), ".json") {
				err = json.NewEncoder(&text).Encode(r)
			} else {
				err = r.WriteHTML(&text)
			}
			if err != nil {
				return err
			}
			if output == "" {
				_, err = text.WriteTo(os.Stdout)
				return err
			}
			return os.WriteFile(output, text.Bytes(), 0o644)
		},
	}
	p.addFlags(cmd)
	cmd.Flags().StringVar(&output, "output", "", "write to `FILE` (default: standard output)")
	addChoice(cmd, &layout, "format", "what to write", "html", "json")
	return cmd
}

// cellForReport does without a cell that cannot be asked.
func (a *app) cellForReport() report.Cell {
	ge, err := sge.Open()
	if err != nil {
		return report.Cell{}
	}
	gpus, err := a.gpuCell()
	var cell report.Cell
	if err == nil {
		cell, err = report.ReadCell(ge, gpus)
	}
	if err != nil {
		warn("the report lacks the jobs that wait now: " + err.Error())
	}
	return cell
}
