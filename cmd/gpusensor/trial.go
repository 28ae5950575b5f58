package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/fence"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/shepherd"
)

func (a *app) trialCommand() *cobra.Command {
	var g spool.Grant
	cmd := &cobra.Command{
		Use:   "trial [--device UUID]... -- CMD...",
		Short: "For verify-gpu: run a command as if it had been granted these devices",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			h, err := a.host()
			if err != nil {
				return err
			}
			s, _ := h.Snapshot(false)
			if g.Places = spool.Places(g.Grant, s); len(g.Places) != len(g.Devices) {
				return fmt.Errorf("this host does not have all of %q", g.Devices)
			}
			if g.Fenced {
				if err := raiseOwnFence(g, h.SysfsRoot); err != nil {
					return fmt.Errorf("cannot raise the fence: %w", err)
				}
				defer func() { err = errors.Join(err, fence.Lower()) }()
			}
			job := exec.Command(args[0], args[1:]...)
			job.Env, job.Stdout, job.Stderr = append(os.Environ(), shepherd.Variables(g, "")...), os.Stdout, os.Stderr
			return job.Run()
		},
	}
	cmd.Flags().StringArrayVar(&g.Devices, "device", nil, "a card or a MIG instance")
	cmd.Flags().BoolVar(&g.ByIndex, "index", false, `as with visible_devices = "index"`)
	cmd.Flags().BoolVar(&g.Fenced, "fence", false, "as with fence = true")
	return cmd
}

func raiseOwnFence(g spool.Grant, root string) error {
	open, err := fence.Openings(g)
	if err != nil {
		return err
	}
	return fence.Raise(os.Getpid(), open, root)
}
