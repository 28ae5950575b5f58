package main

import (
	"cmp"
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/manage"
	"gpusensor/cmd/internal/setup"
	"gpusensor/cmd/internal/sge"
)

func (a *app) manageCommand() *cobra.Command {
	var apply bool
	layout := "table"
	cmd := &cobra.Command{
		Use:   "manage",
		Short: "Look after large jobs, fair share, guests, idle and new cards",
		Long: `Manage prints what one pass would do, and why. It changes nothing without --apply, which takes a manager on an
admin host. Setup has cron run it every minute if the cell assigns or a duty is on. Whatever it holds back lapses by itself if the passes stop.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cell, err := sge.Open()
			if err != nil {
				return err
			}
			settings, err := a.cellSettings()
			if err != nil {
				return err
			}
			plan, err := manage.Run(cell, settings, setup.Follow, apply)
			switch {
			case err != nil && len(plan.Actions) == 0:
				return err
			case layout == "json":
				return cmp.Or(json.NewEncoder(os.Stdout).Encode(plan), err)
			}
			return cmp.Or(plan.WriteTable(os.Stdout), err)
		},
	}
	cmd.Flags().BoolVar(&apply, "apply", false, "carry out the actions")
	addChoice(cmd, &layout, "format", "what to print", "table", "json")
	return cmd
}
