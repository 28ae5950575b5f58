package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/cluster"
)

func (a *app) clusterCommand() *cobra.Command {
	var only cluster.Filter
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
			inventory, err := cluster.Parse(out, only)
			if len(inventory.Unnamed) > 0 {
				defer warn("with per_device = false, these hosts do not say which of their cards are idle: " + strings.Join(inventory.Unnamed, " "))
			}
			switch {
			case err != nil:
				return err
			case layout == "json":
				return json.NewEncoder(os.Stdout).Encode(inventory)
			case len(inventory.Cards) > 0:
				return inventory.WriteTable(os.Stdout)
			case only.Idle:
				fmt.Println("no host names an idle GPU")
			case only.Model != "":
				fmt.Printf("no host reports a GPU of model %q\n", only.Model)
			default:
				fmt.Println("no host reports a GPU (gpusensor doctor tells whether the cell is set up)")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&only.Model, "model", "", "list only cards of model `M`")
	cmd.Flags().BoolVar(&only.Idle, "idle", false, "list only cards that jobs hold, and have left idle for idle_after")
	addChoice(cmd, &layout, "format", "what to print", "table", "json")
	return cmd
}
