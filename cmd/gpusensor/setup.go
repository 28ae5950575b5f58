package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/manage"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/setup"
)

func (a *app) setupCommand() *cobra.Command {
	o := plan.Options{CronDir: plan.CronDir, Retire: manage.Retire}
	var undo, assign, verify bool
	var wait duration
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Configure a Grid Engine cell for GPU-aware scheduling",
		Long: `Setup prints its plan as qconf commands, and changes nothing without --apply. It adds the sensor to
load_sensor, waits for the hosts to report, defines the complexes, sets each host's capacity and adds its own quotas.
Run it as a manager, from the path that this binary has on the execution hosts. It can be run again at any time,
and remembers --config, --assign, --rank and --jsv.`,
		Example: "  gpusensor setup\n  gpusensor setup --apply --assign --rank pack\n  gpusensor setup --undo --apply",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.Settings, o.Wait = a.source().Path, time.Duration(wait)
			o.Assign, o.JSV = switchOf(cmd, "assign", assign), switchOf(cmd, "jsv", verify)
			switch hosts := cmd.Flags().Changed("hosts"); {
			case hosts && len(o.Hosts) == 0:
				return misuse(errors.New("--hosts names no host"))
			case undo && (hosts || assign || verify || o.Rank != ""):
				return misuse(errors.New("--undo takes back all that setup did, and does not go with --hosts, --assign, --jsv or --rank"))
			case undo:
				return setup.Undo(o, os.Stdout)
			}
			return setup.Run(o, os.Stdout)
		},
	}
	cmd.Flags().BoolVar(&o.Apply, "apply", false, "carry out the plan")
	cmd.Flags().StringSliceVar(&o.Hosts, "hosts", nil, "set up only the hosts and @hostgroups in this comma-separated `LIST`")
	cmd.Flags().BoolVar(&assign, "assign", false, "give each job its own GPUs, through shepherd_cmd, and have cron run manage; --assign=false ends that")
	cmd.Flags().BoolVar(&verify, "jsv", false, "have qsub reject GPU requests that can never be met; --jsv=false ends that")
	addChoice(cmd, &o.Rank, "rank", "set how the scheduler ranks hosts", plan.Ranks...)
	cmd.Flags().BoolVar(&undo, "undo", false, "remove what setup added, and restore what it changed")
	cmd.Flags().Var(&wait, "wait", "how long to wait for hosts to report (default: four load intervals and 20s)")
	return cmd
}

func switchOf(cmd *cobra.Command, flag string, value bool) plan.Switch {
	switch {
	case value:
		return plan.On
	case cmd.Flags().Changed(flag):
		return plan.Off
	}
	return plan.AsBefore
}
