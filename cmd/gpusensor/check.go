package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/config"
	"gpusensor/format"
)

func (a *app) checkCommand() *cobra.Command {
	var l look
	var quiet, printVersion bool
	var limits format.Limits
	var warning, critical int
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Judge this host's GPUs as a monitoring plugin",
		Long: `Check prints one line with performance data, and exits 0 (ok), 1 (a warning, a drained card or a pause),
2 (a failed or missing card, or a driver that is down) or 3 (it could not tell).`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if printVersion {
				fmt.Println("gpusensor version", config.Version())
				return nil
			}
			if cmd.Flags().Changed("warn-temp") {
				limits.Warning = &warning
			}
			if cmd.Flags().Changed("crit-temp") {
				limits.Critical = &critical
			}
			if warning < 0 || critical < 0 || limits.Critical != nil && warning > critical {
				return misuse(errors.New("temperatures must not be negative, nor --warn-temp above --crit-temp"))
			}
			page, err := a.page(l)
			if err != nil {
				return err
			}
			verdict, line := format.Check(page, limits)
			if !quiet || verdict != format.CheckOK {
				fmt.Println(line)
			}
			return exitStatus(verdict)
		},
	}
	cmd.Flags().IntVarP(&warning, "warn-temp", "w", 0, "warn of a card above `C` degrees Celsius")
	cmd.Flags().IntVarP(&critical, "crit-temp", "c", 0, "a card above `C` degrees Celsius is critical")
	cmd.Flags().BoolVar(&quiet, "quiet", false, "print nothing when all is well")
	cmd.Flags().BoolVar(&limits.IgnoreDrained, "ignore-drained", false, "say nothing of a card that has been drained, even if it has failed")
	cmd.Flags().BoolVarP(&printVersion, "version", "V", false, "print the version")
	l.addFlags(cmd)
	return cmd
}
