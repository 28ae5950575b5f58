package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// releaseMargin is added to the interval, within which a sensor notices a pause.
const releaseMargin = 2 * time.Second

// usersTime is ample for a user's show to end. Any user can pretend to hold the driver, so none can make a pause fail.
const usersTime = 3 * time.Second

func (a *app) pauseCommand() *cobra.Command {
	length := duration(30 * time.Minute)
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Let go of the driver, for a reset, a MIG change or an upgrade",
		Long:  "Pause returns once no gpusensor process holds the driver. No GPU is offered until resume, or until the time is up.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			h, err := a.host()
			if err != nil {
				return err
			}
			if time.Duration(length) <= h.Interval {
				return misuse(fmt.Errorf("--for must be longer than the sensor's interval of %v", h.Interval))
			}
			until := time.Now().Add(time.Duration(length))
			pause := state.Pause{By: operator(), Until: until}
			// The pause holds if either the file is written or the sensor is told.
			storeErr := state.SavePause(h.Run(), pause)
			if err := h.Tell(control.Request{Kind: control.Pause, Pause: &pause}); err != nil && storeErr != nil {
				return explainDenial(storeErr)
			}
			wait := h.Interval + h.Timeout + releaseMargin
			ctx, cancel := context.WithTimeout(context.Background(), wait)
			defer cancel()
			if err := state.AwaitRelease(ctx, h.Run()); errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("the pause has begun, but after %v a process still holds the driver, probably stuck in it (fuser -v %s names it)", wait, h.Run().Join(state.HoldFile))
			} else if err != nil {
				return err
			}
			users, stop := context.WithTimeout(context.Background(), usersTime)
			defer stop()
			if state.AwaitUsers(users, h.Run()) != nil {
				warn(fmt.Sprintf("a process of an ordinary user has locked %s, and may still be reading the driver (fuser -v %[1]s names it)", h.RunDir))
			}
			fmt.Printf("paused until %s or \"gpusensor resume\": the driver is released and no GPU is offered\n", until.Format(time.RFC3339))
			return nil
		},
	}
	cmd.Flags().Var(&length, "for", "end the pause by itself after this long")
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "End a pause",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			h, err := a.host()
			if err != nil {
				return err
			}
			const notPaused = "not paused"
			outcome := "resumed: cards are offered again from the next reading on"
			if state.Paused(h.Run()) == nil && (!h.Running || h.Latest.Snapshot.Driver.Status != sensor.Paused) {
				outcome = notPaused
			}
			if err := state.RemovePause(h.Run()); err != nil {
				return explainDenial(err)
			}
			if err := h.Tell(control.Request{Kind: control.Pause}); err != nil && !errors.Is(err, control.ErrNoSensor) && outcome != notPaused {
				return explainDenial(err)
			}
			fmt.Println(outcome)
			return nil
		},
	}
}
