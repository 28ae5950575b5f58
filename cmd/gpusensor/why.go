package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/manage"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
	"gpusensor/format"
)

const maxRequestLength = 4096

var (
	jobID    = regexp.MustCompile(`^([1-9][0-9]{0,9})(\.[0-9]+)?$`)
	peOption = regexp.MustCompile(`^([^- ][^ ]*) +([0-9]+-?[0-9]*|-[0-9]+)$`)
)

func (a *app) whyCommand() *cobra.Command {
	var requests []string
	var pe string
	cmd := &cobra.Command{
		Use:   "why [ID | -l REQUEST]",
		Short: "Say why a GPU job waits, or would",
		Long: `Why says whether a request can ever be met in this cell, and if so what it waits for. If not, it gives the
nearest one that can. With no argument it gives a line for each of your waiting GPU jobs.
Any user may run it, on a submit or an admin host.`,
		Example: "  gpusensor why 4711\n  gpusensor why -l gpu=2,gpu.a100=2\n  gpusensor why -l gpu_per_slot=1 --pe 'mpi 16'",
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) > 1, len(args) == 1 && len(requests)+len(pe) > 0, len(requests) == 0 && pe != "":
				return errors.New("name one job, or give a request with -l")
			case len(args) == 1 && !jobID.MatchString(args[0]):
				return fmt.Errorf("%.100q is not a job's number", args[0])
			case len(strings.Join(requests, ",")) > maxRequestLength:
				return fmt.Errorf("the request is longer than %d bytes", maxRequestLength)
			case pe != "" && !peOption.MatchString(pe):
				return errors.New("--pe takes a name and its slots as one argument, such as 'mpi 16'")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error {
			cell, err := a.gpuCell()
			if err != nil {
				return err
			}
			var lines []string
			switch {
			case len(args) == 1:
				if folder, err := a.records(); err == nil {
					cell.Actions, _ = folder.Actions("", time.Now().AddDate(0, -1, 0)) // the explanation does without them
				}
				lines, err = cell.ExplainJob(jobID.FindStringSubmatch(args[0])[1])
			case len(requests) == 0:
				lines, err = cell.ExplainAll(userName(os.Getuid()))
			default:
				job := sge.Job{Owner: userName(os.Getuid()), Resources: cell.Complexes.Requests(strings.Join(requests, ","))}
				if match := peOption.FindStringSubmatch(pe); match != nil {
					job.PE = match[1]
					job.SetRange(match[2])
				}
				lines, err = cell.ExplainRequest(job)
			}
			var text format.Sheet
			for _, line := range lines {
				text.Text(format.Printable(line))
			}
			return errors.Join(err, text.Print(os.Stdout))
		},
	}
	cmd.Flags().StringArrayVarP(&requests, "request", "l", nil, "judge this `LIST`, as qsub -l takes it")
	cmd.Flags().StringVar(&pe, "pe", "", "with this parallel environment, as `'NAME SLOTS'`")
	return cmd
}

func (a *app) gpuCell() (*why.Cell, error) {
	ge, err := sge.Open()
	if err != nil {
		return nil, err
	}
	settings, err := a.cellSettings()
	if err != nil {
		return nil, err
	}
	cell, err := why.Open(ge, settings.Report)
	cell.Standings = manage.LastPass(ge).Standings
	return cell, err
}
