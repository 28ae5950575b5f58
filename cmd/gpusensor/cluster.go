package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/cluster"
)

func (a *app) clusterCommand() *cobra.Command {
	var model string
	layout := "table"
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "List every GPU in the cell",
		Long:  "Cluster shows what the hosts last told qmaster. Any user may run it, on a submit or an admin host.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cell, err := gridengine.Open()
			if err != nil {
				return err
			}
			out, err := cell.Run("qhost", "-F", "-q", "-xml")
			if err != nil {
				return err
			}
			switch inventory, err := cluster.Parse(out, model); {
			case err != nil:
				return err
			case layout == "json":
				return json.NewEncoder(os.Stdout).Encode(inventory)
			case len(inventory.Cards) > 0:
				return inventory.WriteTable(os.Stdout)
			case model != "":
				fmt.Printf("no host reports a GPU of model %q\n", model)
			default:
				fmt.Println("no host reports a GPU (gpusensor doctor tells whether the cell is set up)")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&model, "model", "", "list only cards of model `M`")
	addChoice(cmd, &layout, "format", "what to print", "table", "json")
	return cmd
}
