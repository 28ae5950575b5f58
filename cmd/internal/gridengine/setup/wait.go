package setup

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/sensor"
)

func unready(h *host) bool { return h.status() == "" || h.status() == sensor.Starting }

// loadInterval returns the longest time between a host's load reports.
func (s *site) loadInterval() time.Duration {
	longest := time.Second
	for _, h := range s.hosts {
		longest = max(longest, gridengine.ParseTime(s.parameter(h, reportKey)))
	}
	return longest
}

// await reads the hosts until none is pending or time is up, and returns those that are.
// execd takes one load interval to hear of a change, and up to two more to report it.
func (r *run) await(what string, pending func(*host) bool) (late []*host, err error) {
	return r.awaitWithin(4*r.site.loadInterval(), what, pending)
}

func (r *run) awaitWithin(usual time.Duration, what string, pending func(*host) bool) (late []*host, err error) {
	s := r.site
	maxWait := cmp.Or(r.Wait, usual+20*time.Second)
	shown := 0
	for deadline := time.Now().Add(maxWait); ; time.Sleep(min(s.loadInterval()/4, 5*time.Second)) {
		hosts, err := r.cell.readHosts()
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
			r.say(fmt.Sprintf("waiting up to %v for %d to %s: %s", time.Until(deadline).Round(time.Second), shown, what, listHosts(alive)))
		}
	}
}

// settle waits out a change of which execd gives no sign. It fetches its configuration after a load report.
func (r *run) settle(what string) {
	pause := 2*r.site.loadInterval() + 2*time.Second
	r.say(fmt.Sprintf("waiting %v for each execd to %s", pause, what))
	time.Sleep(pause)
}

// awaitEdit lets a fresh edit of the settings reach the reports, which setup plans by.
func (r *run) awaitEdit() error {
	lag, age := r.interval+config.SettleTime+2*r.site.loadInterval()+time.Second, time.Since(r.edited)
	if age.Abs() >= lag || !slices.ContainsFunc(r.site.hosts, func(h *host) bool { return h.status() != "" }) {
		return nil
	}
	left := (lag - max(age, 0)).Truncate(time.Second) + time.Second
	pause := min(left, cmp.Or(r.Wait, left))
	r.say(fmt.Sprintf("waiting %v for the hosts to report by the settings that were just edited", pause))
	time.Sleep(pause)
	return r.reread()
}

// awaitReports waits for the chosen hosts' sensors.
func (r *run) awaitReports() error {
	silent, err := r.await("report", func(h *host) bool {
		return unready(h) && (len(r.Hosts) == 0 || slices.ContainsFunc(r.Hosts, func(name string) bool { return gridengine.SameHost(name, h.name) }))
	})
	for _, h := range silent {
		r.say(fmt.Sprintf("%s stays silent (%s): run setup again once it reports", h.name, r.silence(h)))
	}
	return cmp.Or(err, r.reread())
}

// awaitLaunchers returns those of the hosts that can run the shepherd's launcher.
func (r *run) awaitLaunchers(hosts []*host) ([]*host, error) {
	late, err := r.await("find "+r.site.path(gridengine.ShepherdLauncher), func(now *host) bool {
		at := slices.IndexFunc(hosts, func(h *host) bool { return h.name == now.name })
		if at >= 0 {
			hosts[at].load = now.load
		}
		return at >= 0 && !r.sees(hosts[at])
	})
	for _, h := range late {
		r.say(fmt.Sprintf("%s keeps its present hooks, as it has not found the launcher: it needs this version of gpusensor and, "+
			"if common is not shared, a copy of %s. Then run setup again", h.name, filepath.Dir(r.site.sensorPath())))
	}
	return having(hosts, r.sees), err
}

func (r *run) silence(h *host) string {
	switch {
	case h.down():
		return "its execd is down"
	case h.status() == sensor.Starting:
		return "its driver has not answered yet"
	}
	return "check that it can run " + r.site.sensorPath()
}
