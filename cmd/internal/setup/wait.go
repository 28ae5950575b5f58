package setup

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// await reads the hosts until none is pending or time is up, and returns those that are.
// execd takes one load interval to hear of a change, and up to two more to report it.
func (r *run) await(what string, pending func(*plan.Host) bool) (late []*plan.Host, err error) {
	s := r.Site
	maxWait := cmp.Or(r.Wait, 4*s.LoadInterval()+20*time.Second)
	shown := 0
	for deadline := time.Now().Add(maxWait); ; time.Sleep(min(s.LoadInterval()/4, 5*time.Second)) {
		hosts, err := r.cell.readHosts()
		if err != nil {
			return nil, err
		}
		late = plan.Having(hosts, pending)
		alive := plan.Having(late, func(h *plan.Host) bool { return !h.Down() })
		if len(alive) == 0 || r.unattended || time.Now().After(deadline) {
			return late, nil
		}
		if len(alive) != shown {
			shown = len(alive)
			r.say(fmt.Sprintf("waiting up to %v for %d to %s: %s", time.Until(deadline).Round(time.Second), shown, what, plan.ListHosts(alive)))
		}
	}
}

// settleTime is how long execd takes over a change, of which it gives no sign. It fetches its configuration after a load report.
func (r *run) settleTime() time.Duration { return 2*r.Site.LoadInterval() + 2*time.Second }

// noteHooks starts that time, which the undo log carries to the next run if this one does not see it out.
func (r *run) noteHooks(changed bool) {
	if changed {
		r.Log.Settles = time.Now().Add(r.settleTime())
	}
}

// longestPause is the most that a pass of manage waits.
const longestPause = 15 * time.Second

var errNotYet = errors.New("the hosts have yet to take up a change")

func (r *run) awaitHooks() error {
	switch left := min(time.Until(r.Log.Settles), r.settleTime()); {
	case !r.Apply:
		return nil
	case r.unattended && left > longestPause:
		return errNotYet
	case left > 0:
		r.pause(left.Round(time.Second), "take up the change")
	}
	r.Log.Settles = time.Time{}
	return nil
}

func (r *run) settle(what string) { r.pause(r.settleTime(), what) }

func (r *run) pause(pause time.Duration, what string) {
	r.say(fmt.Sprintf("waiting %v for each execd to %s", pause, what))
	time.Sleep(pause)
}

// awaitEdit lets a fresh edit of the settings reach the reports, which setup plans by.
func (r *run) awaitEdit() error {
	lag, age := r.Interval+config.SettleTime+2*r.Site.LoadInterval()+time.Second, time.Since(r.Edited)
	if age.Abs() >= lag || !slices.ContainsFunc(r.Site.Hosts, func(h *plan.Host) bool { return h.Status() != "" }) {
		return nil
	}
	if r.unattended {
		return errNotYet
	}
	left := (lag - max(age, 0)).Truncate(time.Second) + time.Second
	pause := min(left, cmp.Or(r.Wait, left))
	r.say(fmt.Sprintf("waiting %v for the hosts to report by the settings that were just edited", pause))
	time.Sleep(pause)
	return r.reread()
}

// awaitReports waits for the chosen hosts' sensors.
func (r *run) awaitReports() error {
	silent, err := r.await("report", func(h *plan.Host) bool {
		return plan.Unready(h) && (len(r.Hosts) == 0 || slices.ContainsFunc(r.Hosts, func(name string) bool { return sge.SameHost(name, h.Name) }))
	})
	for _, h := range silent {
		r.say(fmt.Sprintf("%s stays silent (%s): run setup again once it reports", h.Name, r.silence(h)))
	}
	return cmp.Or(err, r.reread())
}

// awaitLaunchers returns those of the hosts that can run the shepherd's launcher.
func (r *run) awaitLaunchers(hosts []*plan.Host) ([]*plan.Host, error) {
	late, err := r.await("find "+r.Site.Path(sge.ShepherdLauncher), func(now *plan.Host) bool {
		at := slices.IndexFunc(hosts, func(h *plan.Host) bool { return h.Name == now.Name })
		if at >= 0 {
			hosts[at].Load = now.Load
		}
		return at >= 0 && !r.Sees(hosts[at])
	})
	for _, h := range late {
		r.say(fmt.Sprintf("%s keeps its present shepherd_cmd, as it has not found the launcher: it needs this version of gpusensor and, "+
			"if common is not shared, a copy of %s. Then run setup again", h.Name, filepath.Dir(r.Site.SensorPath())))
	}
	return plan.Having(hosts, r.Sees), err
}

// awaitOffers waits for the hosts that have been opened since an earlier policy, so that a job which cannot wait runs once setup is done.
func (r *run) awaitOffers(before sge.Policy) error {
	late, err := r.await("offer their cards", func(h *plan.Host) bool {
		return before.For(h.Name).Waits && !r.Site.Told().For(h.Name).Waits && r.Withholds(h)
	})
	for _, h := range late {
		r.say(fmt.Sprintf("%s offers no card yet: gpusensor show there says why. If common is not shared, it needs a new copy of %s", h.Name, filepath.Dir(r.Site.SensorPath())))
	}
	return err
}

func (r *run) silence(h *plan.Host) string {
	switch {
	case h.Down():
		return "its execd is down"
	case h.Status() == sensor.Starting:
		return "its driver has not answered yet"
	}
	return "check that it can run " + r.Site.SensorPath()
}
