package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/shepherd"
)

func (a *app) shepherdCommand() *cobra.Command {
	var gpuNames spool.GPUNames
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
			gpuNames.Names = strings.Split(names, "|")
			if noGPU {
				return shepherd.StartWithoutGPU(a.source(), gpuNames, remark)
			}
			if err := shepherd.Admit(a.source(), gpuNames); err != nil {
				return err
			}
			fmt.Println("admitted") // a status of 0 alone could be that of an empty file
			return nil
		},
	}
	cmd.Flags().StringVar(&names, "names", "gpu|gpu_share", "the consumables that stand for GPUs, joined by |")
	cmd.Flags().BoolVar(&gpuNames.Defaults, "defaults", false, "one of them has a default")
	cmd.Flags().StringVar(&gpuNames.Consumable, "consumable", "gpu", "the count of cards; with none, a job that asks for no GPU is left alone")
	cmd.Flags().BoolVar(&gpuNames.Fence, "fence", false, "fence in a job that asks for no GPU too")
	cmd.Flags().BoolVar(&noGPU, "no-gpu", false, "the job is known to ask for no GPU, and has its variables")
	cmd.Flags().BoolVar(&remark, "remark", false, "with --no-gpu: tell the job if it names a kind of card")
	return cmd
}
