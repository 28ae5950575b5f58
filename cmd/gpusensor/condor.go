package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/htcondor"
)

func (a *app) condorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:              "condor",
		Short:            "The same sensor for HTCondor",
		PersistentPreRun: func(*cobra.Command, []string) { a.running, a.condor = true, true },
		Args:             cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return misuse(errors.New("name a command: discover, monitor or config"))
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "discover [stock flags]",
		Short: "List the GPUs for the startd, in place of condor_gpu_discovery",
		Long: `Discover takes these flags of condor_gpu_discovery, and their abbreviations:

    -properties, -extra, -dynamic    what to say of each device
    -nested, -not-nested, -mixed     how to lay that out
    -short-uuid, -uuid, -by-index    how to name a card
    -device LIST, -prefix WORD       which cards, and a word in place of CUDA
    -repeat [N], -divide [N], -packed
                                     list each device N times
    -cron, -config                   no DetectedGPUs; configuration syntax`,
		DisableFlagParsing: true,
		ValidArgsFunction: cobra.FixedCompletions(strings.Fields("-properties -extra -dynamic -nested -not-nested -mixed -short-uuid -uuid "+
			"-by-index -device -prefix -repeat -divide -packed -cron -config"), cobra.ShellCompDirectiveNoFileComp),
		RunE: a.discover,
	}, &cobra.Command{
		Use:   "monitor",
		Short: "Report to the startd, in place of condor_gpu_utilization",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
			ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
			defer stop()
			htcondor.Monitor(ctx, a.source(), os.Stdout)
		},
	}, &cobra.Command{
		Use:   "config",
		Short: "Print the configuration that turns discover and monitor on",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			settings, err := a.source().Load()
			if err != nil {
				return err
			}
			binary, err := os.Executable()
			if err != nil {
				return err
			}
			return htcondor.WriteConfig(os.Stdout, binary, settings)
		},
	})
	return cmd
}

func (a *app) discover(cmd *cobra.Command, args []string) error {
	flags, err := htcondor.ParseFlags(args)
	switch {
	case err != nil:
		fmt.Print(htcondor.Failure(err))
		return usageError{err}
	case flags.Help:
		return cmd.Help()
	}
	a.configFlag = flags.Settings
	h, err := a.host()
	if err != nil {
		// Discovery runs only once, so it lists the cards anyway. The monitor withholds them until the file is mended.
		h.Policy.Problem, h.Policy.Untrusted = err.Error(), true
	}
	fmt.Print(htcondor.Discover(h, flags))
	return err
}
