package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
)

// clusterFlags choose what cluster prints.
type clusterFlags struct {
	only       cluster.Filter
	free       bool
	by, layout string
}

func (a *app) clusterCommand() *cobra.Command {
	f := clusterFlags{by: "gpu", layout: "table"}
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "List every GPU in the cell, or what can be had now",
		Long:    "Cluster shows what the hosts last told qmaster. Any user may run it, on a submit or an admin host.",
		Example: "  gpusensor cluster --free\n  gpusensor cluster --by host --model a100",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if f.free && f.only.Idle {
				return misuse(errors.New("--free and --idle do not go together"))
			}
			cell, err := sge.Open()
			if err != nil {
				return err
			}
			out, err := cell.Run("qhost", "-F", "-q", "-xml")
			if err != nil {
				return err
			}
			hosts, err := cluster.Read(out)
			if err != nil {
				return err
			}
			if err := readLimits(cell, hosts); err != nil {
				warn("the queues' own limits and the reservations may be left out: " + err.Error())
			}
			return f.print(hosts, a.closedWays(cell))
		},
	}
	cmd.Flags().StringVar(&f.only.Model, "model", "", "list only cards of model `M`")
	cmd.Flags().BoolVar(&f.only.Idle, "idle", false, "list only cards that jobs hold, and have left idle for idle_after")
	cmd.Flags().BoolVar(&f.free, "free", false, "list what a job could have now, and how to ask for it")
	addChoice(cmd, &f.by, "by", "what a row is for", "gpu", "host")
	addChoice(cmd, &f.layout, "format", "what to print", "table", "json")
	return cmd
}

func readLimits(cell *sge.Cell, hosts []cluster.Host) error {
	var withCards []*cluster.Host
	for i := range hosts {
		if len(hosts[i].Cards) > 0 {
			withCards = append(withCards, &hosts[i])
		}
	}
	if len(withCards) == 0 {
		return nil
	}
	complexes, err := cell.Complexes()
	if err == nil {
		_, err = cluster.ReadLimits(cell, complexes, withCards, sge.NoJobs...)
	}
	return err
}

// closedWays returns a test for the offers of slices that the site's limits keep from the caller.
func (a *app) closedWays(cell *sge.Cell) func(cluster.Offer) bool {
	gpus := sync.OnceValue(func() *why.Cell {
		if sets, _ := cell.QuotaSets(); !strings.Contains(sets, sge.ClosingPrefix) {
			return nil
		}
		gpus, err := a.gpuCell()
		if err != nil || gpus.ReadHosts() != nil {
			return nil
		}
		return gpus
	})
	return func(o cluster.Offer) bool {
		return o.IsSlice() && gpus() != nil && gpus().Closed(sge.Job{Owner: userName(os.Getuid()), Resources: gpus().Complexes.Requests(o.Request)})
	}
}

func (f clusterFlags) print(hosts []cluster.Host, closed func(cluster.Offer) bool) error {
	inventory := cluster.List(hosts, f.only)
	if len(inventory.Unnamed) > 0 {
		defer warn("with per_device = false, these hosts do not say which of their cards are idle: " + strings.Join(inventory.Unnamed, " "))
	}
	var report interface{ WriteTable(io.Writer) error } = inventory
	if f.by == "host" {
		report = cluster.ListHosts(hosts, f.only, f.free)
	} else if f.free {
		free := cluster.ListFree(hosts, f.only)
		free.Offers = slices.DeleteFunc(free.Offers, closed)
		report = free
	}
	switch {
	case f.layout == "json":
		return json.NewEncoder(os.Stdout).Encode(report)
	case len(inventory.Cards) > 0:
		return report.WriteTable(os.Stdout)
	case f.only.Idle:
		fmt.Println("no host names an idle GPU")
	case f.only.Model != "":
		fmt.Printf("no host reports a GPU of model %q\n", f.only.Model)
	default:
		fmt.Println("no host reports a GPU (gpusensor doctor tells whether the cell is set up)")
	}
	return nil
}
