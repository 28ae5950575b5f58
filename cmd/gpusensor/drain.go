package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/control"
	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/state"
	"gpusensor/format"
	"gpusensor/sensor"
)

const maxReasonLength = 1000

func (a *app) drainCommand() *cobra.Command {
	var reason string
	var remote remoteFlags
	cmd := &cobra.Command{
		Use:   "drain GPU",
		Short: "Take a card out of scheduling",
		Long: `GPU is an index, a UUID, a bus id or "all". Running jobs are left alone, and the drain outlasts a reboot.
With --host a manager can run it on any admin host, and GPU may be left out for all.`,
		Example:           "  gpusensor drain 3 --reason \"fan rattles\"\n  gpusensor drain --host node7,@rack2 --reason \"new firmware\"",
		Args:              oneCard,
		ValidArgsFunction: completeCard,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("host") {
				return remote.give(args, sensor.Order{Drain: sensor.Drain{Reason: reason}})
			}
			if len(reason) > maxReasonLength {
				return misuse(fmt.Errorf("--reason is longer than %d bytes", maxReasonLength))
			}
			h, err := a.host()
			if err != nil {
				return err
			}
			return explainDenial(drainHere(h, args[0], reason))
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "record `TEXT` as the reason")
	remote.add(cmd)
	return cmd
}

var completeCard = cobra.FixedCompletions([]string{"all"}, cobra.ShellCompDirectiveNoFileComp)

func oneCard(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("wait") && !cmd.Flags().Changed("host") {
		return errors.New("--wait goes only with --host")
	}
	if len(args) > 1 || len(args) == 0 && !cmd.Flags().Changed("host") {
		return errors.New(`name one GPU: an index, a UUID, a bus id or "all"`)
	}
	return nil
}

func drainHere(h *local.Host, which, reason string) error {
	s, _ := h.Snapshot(false)
	cards, err := findCards(s, which)
	if err != nil {
		return err
	}
	for _, c := range cards {
		if err := state.SaveDrain(h.State(), c.Key(), sensor.Drain{By: operator(), Time: time.Now(), Reason: reason}); err != nil {
			return err
		}
		fmt.Printf("%s is drained from the next reading on; running jobs are left alone\n", describeCard(c))
		if c.UUID == "" {
			fmt.Println("Its UUID is not known, so the drain holds for whichever card is at that bus id.")
		}
	}
	refresh(h)
	if !h.Condor && !sge.Assigns(h.Common) {
		fmt.Println("Without assignment (gpusensor setup --assign) this only lowers the count: a job may still pick the card.")
	}
	return nil
}

func (a *app) undrainCommand() *cobra.Command {
	var remote remoteFlags
	cmd := &cobra.Command{
		Use:   "undrain GPU",
		Short: "Put a card back into scheduling, and clear a latched fault",
		Long: `GPU is an index, a UUID, a bus id or "all". A fault that the driver still shows is not cleared.
With --host a manager can run it on any admin host, and GPU may be left out for all.`,
		Args:              oneCard,
		ValidArgsFunction: completeCard,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("host") {
				return remote.give(args, sensor.Order{Undrain: true})
			}
			h, err := a.host()
			if err != nil {
				return err
			}
			return explainDenial(undrain(h, args[0]))
		},
	}
	remote.add(cmd)
	return cmd
}

func undrain(h *local.Host, which string) error {
	drains, err := state.Drains(h.State())
	if err != nil {
		return err
	}
	s, _ := h.Snapshot(false)
	cards, err := findCards(s, which)
	// A card that has left the host can still have a drain to end.
	for key := range drains {
		if (isAll(which) || sensor.Identity{UUID: key, BusID: key}.Is(which)) &&
			!slices.ContainsFunc(s.Cards, func(c sensor.Card) bool { return c.Is(key) }) {
			cards, err = append(cards, sensor.Card{Device: sensor.Device{Index: -1, Identity: sensor.Identity{UUID: key}}}), nil
		}
	}
	if err != nil {
		return err
	}

	faults, err := clearLatches(h, cards)
	if err != nil {
		return err
	}
	var ordered []error
	for i, c := range cards {
		if c.Drain != nil && c.Drain.Ordered {
			ordered = append(ordered, fmt.Errorf("gpu %d stays drained by an order in qmaster: on an admin host, run gpusensor undrain --host %s %[1]d", c.Index, h.Report.Host))
		}
		var done []string
		if faults[i] != "" {
			done = append(done, "fault cleared ("+format.Printable(faults[i])+")")
		}
		for _, key := range []string{c.UUID, c.BusID} {
			if _, drained := drains[key]; drained {
				if err := state.RemoveDrain(h.State(), key); err != nil {
					return err
				}
				done = append(done, "drain ended")
			}
		}
		fmt.Printf("%s: %s\n", describeCard(c), cmp.Or(strings.Join(slices.Compact(done), ", "), "no drain or latched fault to clear on this host"))
		if c.Lost != "" && s.Driver.Status == sensor.OK {
			fmt.Println("It stays failed: " + c.Lost)
		}
	}
	refresh(h)
	return errors.Join(ordered...)
}

// refresh lets the next command find a change. A sensor that does not hear finds it at its next reading.
func refresh(h *local.Host) { _ = h.Tell(control.Request{Kind: control.Refresh}) }

// clearLatches returns the fault that each card had. Only with no sensor to ask does it write the records itself.
func clearLatches(h *local.Host, cards []sensor.Card) (faults []string, err error) {
	req := control.Request{Kind: control.Clear}
	for _, c := range cards {
		req.Cards = append(req.Cards, c.Key())
	}
	if reply, err := h.Call(req); !errors.Is(err, control.ErrNoSensor) {
		return reply.Faults, err
	}
	var latches state.Latches
	if _, err := latches.Load(h.Run()); err != nil {
		return nil, err
	}
	for i := range cards {
		faults = append(faults, latches.Clear(&cards[i]))
	}
	return faults, latches.Save(h.Run())
}

func isAll(which string) bool { return strings.EqualFold(which, sensor.AllCards) }

func findCards(s *sensor.Snapshot, which string) (cards []sensor.Card, err error) {
	var known []string
	for _, c := range s.Cards {
		if c.Key() == "" {
			continue // a card that is only expected has no name to store a drain under
		}
		known = append(known, strconv.Itoa(c.Index))
		if c.Named(which) {
			cards = append(cards, c)
		}
	}
	if len(cards) == 0 {
		return nil, fmt.Errorf("no GPU %q on this host (it has: %s)", which, cmp.Or(strings.Join(known, ", "), "none"))
	}
	return cards, nil
}

func describeCard(c sensor.Card) string {
	if c.Index < 0 {
		return format.Printable(c.Key()) + " (not in this host now)"
	}
	return fmt.Sprintf("gpu %d (%s)", c.Index, format.Printable(c.Key()))
}

// operator names who is acting. Only root's word for who used sudo is taken.
func operator() string {
	if name := os.Getenv("SUDO_USER"); name != "" && os.Getuid() == 0 {
		return name
	}
	return userName(os.Getuid())
}

func explainDenial(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w (run this as root)", err)
	}
	return err
}
