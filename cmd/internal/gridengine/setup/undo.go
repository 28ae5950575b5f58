package setup

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpusensor/format"
)

// Undo prints how to take back what setup did and, with Options.Apply, does it.
func Undo(o Options, out io.Writer) error {
	r, end, err := beginChanges(o, out)
	if err != nil {
		return err
	}
	defer end()
	_ = r.loadNames() // an undo must work whatever has become of the settings
	return r.undo()
}

func (r *run) undo() error {
	if len(r.record.Entries) == 0 {
		r.say("nothing to undo")
		return nil
	}
	want, kept := r.restored()
	for _, at := range kept {
		r.say(fmt.Sprintf("kept, as it has been changed since: %s %s %s", at.Object, at.Key, r.site.values[at]))
	}
	if drained := having(r.site.hosts, func(h *host) bool { return want.removes(address{kindHost, h.name, format.DrainName}) }); len(drained) > 0 {
		r.say(fmt.Sprintf("the drains that were ordered for %s end", listHosts(drained)))
	}
	if err := r.site.checkUnused(want); err != nil {
		return err
	}

	// A complex cannot go while a host reports it, so the sensors go first.
	err := r.carryOut(want, []kind{kindRequest, kindScheduler, kindQueue, kindConf})
	if err == nil && r.Apply {
		err = r.clearLoadValues(want)
	}
	if err == nil {
		err = r.carryOut(want, []kind{kindHost, kindComplex, kindFile})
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

// restored plans the undo, and names the values that stay because the site has changed them since.
func (p *planner) restored() (want values, kept []address) {
	want, all := values{}, func(address) bool { return true }
	p.record.restore(want, p.site.values, all)
	p.unhook(want, all)
	for a := range p.site.values {
		if a == jsvAddress || a.Kind == kindHost && a.Key == format.DrainName && want.removes(address{kindComplex, "", format.DrainName}) {
			want[a] = ""
		}
	}
	for _, e := range p.record.Entries {
		_, planned := want[e.address]
		switch now := p.site.values[e.address]; {
		case planned, now == e.Before, now == "":
		case e.Kind == kindFile, e.Kind == kindComplex && e.Before == "", e.Kind == kindHost && e.Before == "" && p.record.added(address{kindComplex, "", e.Key}):
			want[e.address] = "" // setup added it, however it has been tuned since
		default:
			kept = append(kept, e.address)
		}
	}
	return want, kept
}

// checkUnused stops an undo that would leave a queue in alarm, or that Grid Engine would refuse half-way.
func (s *site) checkUnused(want values) error {
	var uses []string
	check := func(where, text string) {
		for _, name := range formulaTerm.FindAllString(text, -1) {
			if want.removes(address{kindComplex, "", name}) && s.values[address{kindComplex, "", name}] != "" {
				uses = append(uses, name+" in "+where)
			}
		}
	}
	formula := s.formula()
	check(formula.Key, cmp.Or(want[formula], s.values[formula]))
	for _, h := range s.hosts {
		for _, queue := range h.queues {
			for _, key := range append(thresholdKeys, "complex_values") {
				check(fmt.Sprintf("the %s of queue %s", key, queue.Get("qname")), queue.Get(key))
			}
		}
	}
	for line := range strings.Lines(s.quotas) {
		if _, limits, ok := strings.Cut(line, " to "); ok && strings.HasPrefix(strings.TrimSpace(line), "limit") {
			check("a quota (qconf -mrqs)", limits)
		}
	}
	slices.Sort(uses)
	if len(uses) > 0 {
		return fmt.Errorf("the cell still uses %s.\nRemove that first. Nothing was changed", strings.Join(slices.Compact(uses), ", "))
	}
	return nil
}
