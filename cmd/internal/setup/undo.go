package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Undo prints how to take back what setup did and, with Options.Apply, does it.
func Undo(o Options, out io.Writer) error {
	r, s, err := begin(o, out)
	if err != nil {
		return err
	}
	if err := r.checkManager(); err != nil {
		return err
	}
	if len(r.record.Entries) == 0 {
		r.say("nothing to undo")
		return nil
	}
	want := values{}
	r.record.restore(want, s.values, func(address) bool { return true })
	r.unhook(want, s)
	for _, e := range r.record.Entries {
		_, planned := want[e.address]
		switch now := s.values[e.address]; {
		case planned, now == e.Before, now == "":
		case e.Kind == kindFile, e.Kind == kindComplex && e.Before == "", e.Kind == kindHost && e.Before == "":
			want[e.address] = "" // setup added it, however it has been tuned since
		default:
			r.say("kept, as it has been changed since: %s %s %s", e.Object, e.Key, now)
		}
	}

	if err := r.checkUnused(s, want); err != nil {
		return err
	}

	// A complex cannot go while a host reports it, so the sensors go first.
	if err := r.carryOut(s, want, []kind{kindScheduler, kindQueue, kindConf}); err != nil {
		return err
	}
	if r.Apply {
		err = r.awaitSilence(s, want)
	}
	if err == nil {
		err = r.carryOut(s, want, []kind{kindHost, kindComplex, kindFile})
	}
	if err != nil {
		return err
	}
	if !r.Apply {
		r.conclude(nil)
		return nil
	}
	if err := os.Remove(recordPath(r.cell)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	_ = os.Remove(filepath.Dir(recordPath(r.cell))) // it stays if the site keeps files there
	r.say("done")
	return nil
}

// checkUnused stops an undo that would leave a queue in alarm, or that Grid Engine would refuse half-way.
func (r *run) checkUnused(s *site, want values) error {
	var uses []string
	check := func(where, text string) {
		for _, name := range formulaTerm.FindAllString(text, -1) {
			if row, planned := want[address{kindComplex, "", name}]; planned && row == "" && s.values[address{kindComplex, "", name}] != "" {
				uses = append(uses, name+" in "+where)
			}
		}
	}
	check("load_formula", cmp.Or(want[formulaAddress], s.values[formulaAddress]))
	for _, h := range s.hosts {
		for _, queue := range h.queues {
			for _, key := range append(thresholdKeys, "complex_values") {
				check(fmt.Sprintf("the %s of queue %s", key, queue.Get("qname")), queue.Get(key))
			}
		}
	}
	quotas, _ := r.cell.Run("qconf", "-srqs") // which fails if there is none
	for line := range strings.Lines(quotas) {
		if _, limits, ok := strings.Cut(line, " to "); ok && strings.HasPrefix(strings.TrimSpace(line), "limit") {
			check("a quota (qconf -mrqs)", limits)
		}
	}
	if slices.Sort(uses); len(uses) > 0 {
		return fmt.Errorf("the cell still uses %s.\nRemove that first. Nothing was changed", strings.Join(slices.Compact(uses), ", "))
	}
	return nil
}
