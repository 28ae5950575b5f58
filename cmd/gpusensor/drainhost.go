package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/drain"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// remoteFlags turn drain and undrain into an order for other hosts.
type remoteFlags struct {
	hosts []string
	wait  duration
}

func (r *remoteFlags) add(cmd *cobra.Command) {
	r.wait = duration(2 * time.Minute) // a sensor's look at qmaster and two load reports, at the default intervals
	cmd.Flags().StringSliceVar(&r.hosts, "host", nil, "act through qmaster on the hosts and @hostgroups in this comma-separated `LIST`")
	cmd.Flags().Var(&r.wait, "wait", "how long to wait for those hosts to confirm")
}

func (r *remoteFlags) give(args []string, o sensor.Order) error {
	o.Card = sensor.AllCards
	if len(args) > 0 && !strings.EqualFold(args[0], sensor.AllCards) {
		o.Card = args[0]
	}
	switch {
	case len(r.hosts) == 0:
		return misuse(errors.New("--host names no host"))
	case !drain.IsCard(o.Card):
		return misuse(fmt.Errorf(`%.100q is not an index, a UUID, a bus id or "all"`, o.Card))
	case len(o.Reason) > drain.MaxReason:
		return misuse(fmt.Errorf("with --host, --reason may have at most %d bytes", drain.MaxReason))
	}
	cell, err := sge.Open()
	if err != nil {
		return err
	}
	o.By, o.Time = operator(), time.Now()
	return drain.Give(cell, r.hosts, o, time.Duration(r.wait), os.Stdout)
}
