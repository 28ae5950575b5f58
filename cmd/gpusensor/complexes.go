package main

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

func (a *app) complexesCommand() *cobra.Command {
	var cards int
	cmd := &cobra.Command{
		Use:   "complexes",
		Short: "Print the load values' complexes, as qconf -sc does",
		Long: `Complexes defines gpu.<model> and gpu_mig.<profile> for what this host has, and gpu.N.* for its cards, or for 8 if it has none.
"gpusensor setup" does the same for a whole cell, and installs the result.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cards < 0 || cards > sensor.MaxCards {
				return misuse(fmt.Errorf("--gpus must be from 0 to %d", sensor.MaxCards))
			}
			h, err := a.host()
			if err != nil {
				return err
			}
			s, _ := h.Snapshot(false)
			if !cmd.Flags().Changed("gpus") {
				cards = 8
				if len(s.Cards) > 0 {
					cards = s.Cards[len(s.Cards)-1].Index + 1
				}
			}
			complexes := loadvalue.Complexes(h.Report, cards, slices.Sorted(maps.Keys(s.Offer.ByModel)))
			for _, profile := range s.Profiles {
				term, _ := loadvalue.Lookup(loadvalue.BookProfile(profile), "")
				complexes = append(complexes, loadvalue.ProfileComplex(profile), term)
			}
			return loadvalue.WriteComplexes(os.Stdout, complexes)
		},
	}
	cmd.Flags().IntVar(&cards, "gpus", 0, "define per-card values for `N` cards")
	return cmd
}
