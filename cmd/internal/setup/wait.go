package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/sensor"
)

func unready(h *host) bool { return h.status() == "" || h.status() == sensor.Starting }

// loadInterval returns the longest time between a host's load reports.
func (s *site) loadInterval() time.Duration {
	longest := time.Second
	for _, h := range s.hosts {
		seconds := 0
		for part := range strings.SplitSeq(s.parameter(h, "load_report_time"), ":") {
			n, _ := strconv.Atoi(part)
			seconds = 60*seconds + n
		}
		longest = max(longest, time.Duration(seconds)*time.Second)
	}
	return longest
}

// await reads the hosts until none is pending or time is up, and returns those that are.
// execd takes one load interval to hear of a change, and up to two more to report it.
func (r *run) await(s *site, what string, pending func(*host) bool) (late []*host, err error) {
	patience := cmp.Or(r.Wait, 4*s.loadInterval()+20*time.Second)
	shown := 0
	for deadline := time.Now().Add(patience); ; time.Sleep(min(s.loadInterval()/4, 5*time.Second)) {
		hosts, err := readHosts(r.cell)
		if err != nil {
			return nil, err
		}
		late = having(hosts, pending)
		alive := having(late, func(h *host) bool { return !h.down() })
		if len(alive) == 0 || time.Now().After(deadline) {
			return late, nil
		}
		if len(alive) != shown {
			shown = len(alive)
			r.say("waiting up to %v for %d to %s: %s", time.Until(deadline).Round(time.Second), shown, what, listHosts(alive))
		}
	}
}

// settle waits out a change of which execd gives no sign. It fetches its configuration after a load report.
func (r *run) settle(s *site, what string) {
	pause := 2*s.loadInterval() + 2*time.Second
	r.say("waiting %v for each execd to %s", pause, what)
	time.Sleep(pause)
}

// awaitReports returns the cell as it is once its sensors have reported.
func (r *run) awaitReports(s *site, restarts bool) (*site, error) {
	if restarts {
		r.settle(s, "restart its sensor") // until then the reports are the old one's
	}
	silent, err := r.await(s, "report", func(h *host) bool {
		return unready(h) && (len(r.Hosts) == 0 || slices.ContainsFunc(r.Hosts, func(name string) bool { return sameHost(name, h.name) }))
	})
	if err != nil {
		return nil, err
	}
	for _, h := range silent {
		r.say("%s stays silent (%s): run setup again once it reports", h.name, r.silence(h))
	}
	return readSite(r.cell)
}

func (r *run) silence(h *host) string {
	switch {
	case h.down():
		return "its execd is down"
	case h.status() == sensor.Starting:
		return "its driver has not answered yet"
	}
	return "check that it can run " + r.sensorPath()
}

func (r *run) awaitSilence(s *site, want values) error {
	late, err := r.await(s, "stop reporting", func(h *host) bool {
		return slices.ContainsFunc(h.load, func(v gridengine.Attribute) bool {
			row, planned := want[address{kindComplex, "", v.Name}]
			return planned && row == ""
		})
	})
	if err == nil && len(late) > 0 {
		return fmt.Errorf("the complexes cannot be removed while qmaster holds values from %s.\n"+
			"The hooks are out. Run the command again once those hosts have reported, or have been down for max_unheard", listHosts(late))
	}
	return err
}
