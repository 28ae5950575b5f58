package main

import (
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/format"
)

// look holds the flags by which show and check choose a snapshot.
type look struct {
	probe   bool
	timeout duration
}

func (l *look) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&l.probe, "probe", false, "take a reading even if a sensor is running")
	cmd.Flags().VarP(&l.timeout, "timeout", "t", "how long that reading may take (default: the timeout setting)")
}

func (a *app) page(l look) (format.Page, error) {
	h, err := a.host()
	if err != nil {
		return format.Page{}, err
	}
	if l.timeout > 0 {
		h.Timeout = time.Duration(l.timeout)
	}
	s, fromSensor := h.Snapshot(l.probe)
	names := map[int]string{}
	var refusals *int
	if fromSensor {
		refusals = &h.Latest.Refusals
	}
	return format.Page{
		Snapshot: s, Options: h.Report, FromSensor: fromSensor, Now: time.Now(), Refusals: refusals,
		UserName: func(uid int) string {
			if names[uid] == "" {
				names[uid] = userName(uid)
			}
			return names[uid]
		},
	}, nil
}

func userName(uid int) string {
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return u.Username
	}
	return strconv.Itoa(uid)
}
