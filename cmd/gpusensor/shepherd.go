package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/assign"
	"gpusensor/cmd/internal/gridengine/spool"
)

func (a *app) shepherdCommand() *cobra.Command {
	var screen spool.Screen
	var names string
	var noGPU, remark bool
	cmd := &cobra.Command{
		Use:   "shepherd",
		Short: "Give a starting job its GPUs (run by execd; see setup --assign)",
		Long: `Shepherd admits the job whose spool directory is the working directory, and prints "admitted" once it may start.
It exits 99 if the job must be requeued, and 100 for a request that makes no sense. The launcher that
"setup --assign" puts in shepherd_cmd runs it, and then starts the real shepherd or refuses the job.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			screen.Names = strings.Split(names, "|")
			if noGPU {
				return assign.SeeOff(a.source(), screen, remark)
			}
			if err := assign.Shepherd(a.source(), screen); err != nil {
				return err
			}
			fmt.Println("admitted") // a status of 0 alone could be that of an empty file
			return nil
		},
	}
	cmd.Flags().StringVar(&names, "names", "gpu|gpu_share", "the consumables that stand for GPUs, joined by |")
	cmd.Flags().BoolVar(&screen.Defaults, "defaults", false, "one of them has a default")
	cmd.Flags().StringVar(&screen.Consumable, "consumable", "gpu", "the count of cards; with none, a job that asks for no GPU is left alone")
	cmd.Flags().BoolVar(&screen.Fence, "fence", false, "fence in a job that asks for no GPU too")
	cmd.Flags().BoolVar(&noGPU, "no-gpu", false, "the job is known to ask for no GPU, and has its variables")
	cmd.Flags().BoolVar(&remark, "remark", false, "with --no-gpu: tell the job if it names a kind of card")
	return cmd
}
