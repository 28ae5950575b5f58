package setup

import (
	"fmt"
	"io"

	"gpusensor/cmd/internal/plan"
	"gpusensor/format/loadvalue"
)

// Undo prints how to take back what setup did and, with Options.Apply, does it.
func Undo(o plan.Options, out io.Writer) error {
	r, end, err := beginChanges(o, out)
	if err != nil {
		return err
	}
	defer end()
	_ = r.LoadSettings() // an undo must work whatever has become of the settings
	return r.undo()
}

func (r *run) undo() error {
	if len(r.Log.Entries) == 0 {
		r.say("nothing to undo")
		return nil
	}
	want, kept := r.Restored()
	for _, at := range kept {
		r.say(fmt.Sprintf("kept, as it has been changed since: %s %s %s", at.Object, at.Key, r.Site.Values[at]))
	}
	if drained := plan.Having(r.Site.Hosts, func(h *plan.Host) bool {
		return h.Fixed.Get(loadvalue.DrainName) != "" && want.Removes(plan.HostAt(h.Name, loadvalue.DrainName))
	}); len(drained) > 0 {
		r.say(fmt.Sprintf("the drains that were ordered for %s end", plan.ListHosts(drained)))
	}
	if err := r.Site.CheckUnused(want); err != nil {
		return err
	}

	for _, advice := range r.CronAdvice(false) {
		r.say(advice)
	}

	r.Log.Coverage = plan.Coverage{} // or a pass of manage would set the hosts up again after an undo that is cut short
	if err := r.retire(); err != nil {
		return err
	}

	// The quota needs the sensors, and a complex cannot go while a host reports it. So the sensors go between the two.
	err := r.carryOut(want, []plan.Kind{plan.KindCron, plan.KindQuota, plan.KindRequest, plan.KindScheduler, plan.KindQueue, plan.KindConf})
	if err == nil && r.Apply {
		err = r.clearLoadValues(want)
	}
	if err == nil {
		err = r.carryOut(want, []plan.Kind{plan.KindHost, plan.KindComplex, plan.KindFile})
	}
	if err != nil {
		return err
	}
	if !r.Apply {
		r.conclude(nil)
		return nil
	}
	if err := r.cell.keep(nil); err != nil {
		return err
	}
	r.leaveRecords()
	r.say("done")
	return nil
}
