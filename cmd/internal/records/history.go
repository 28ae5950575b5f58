package records

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"

	"gpusensor/format"
)

// History is what has befallen the cell's cards, oldest first.
type History struct {
	Version int     `json:"version"`
	Events  []Event `json:"events"`
	// Repeaters are the cards that have failed more than once by themselves, the worst first.
	Repeaters []Repeater `json:"repeat_failures"`
	Actions   []Action   `json:"actions"` // of manage
	Skipped   int        `json:"skipped_lines"`
}

// Repeater is a card, with where it last failed.
type Repeater struct {
	UUID     string `json:"uuid,omitempty"`
	Host     string `json:"host"`
	Index    int    `json:"index"`
	Failures int    `json:"failures"`
}

// History reads the events of one host, or with none named of all.
func (f *Folder) History(host string, since time.Time) (History, error) {
	h := History{Version: Version, Events: []Event{}}
	dirs, err := f.hosts(host)
	if err == nil && host != "" && len(dirs) == 0 {
		err = fmt.Errorf("%s has no records from a host %q", f.Path, host)
	}
	for _, dir := range dirs {
		err = cmp.Or(err, f.eachMonth(dir, EventsSuffix, since, func(line []byte) bool {
			var e Event
			ok := json.Unmarshal(line, &e) == nil && e.valid()
			if ok && !e.Time.Before(since) {
				h.Events = append(h.Events, e.printable())
			}
			return ok
		}))
	}
	slices.SortStableFunc(h.Events, func(a, b Event) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Index, b.Index), cmp.Compare(b.Change, a.Change)) // failed before drained
	})
	if err == nil {
		h.Actions, err = f.Actions(host, since)
	}
	h.Repeaters, h.Skipped = Repeaters(h.Events), f.Skipped
	return h, err
}

func (e Event) printable() Event {
	for _, text := range []*string{&e.Host, &e.UUID, &e.BusID, &e.Model, (*string)(&e.Change), &e.Reason, &e.By} {
		*text = format.Printable(*text)
	}
	for i := range e.Jobs {
		e.Jobs[i] = format.Printable(e.Jobs[i])
	}
	return e
}

// Repeaters goes by the UUID, so it follows a card into another slot or host.
func Repeaters(events []Event) []Repeater {
	byCard := map[string]Repeater{}
	for _, e := range events {
		if key := cmp.Or(e.UUID, e.Host+" "+e.BusID); e.Change == Failed && !e.DriverDown && !e.Again {
			byCard[key] = Repeater{e.UUID, e.Host, e.Index, byCard[key].Failures + 1}
		}
	}
	found := []Repeater{}
	for _, r := range byCard {
		if r.Failures > 1 {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b Repeater) int {
		return cmp.Or(b.Failures-a.Failures, cmp.Compare(a.Host, b.Host), a.Index-b.Index)
	})
	return found
}

// WriteTable prints the history for people.
func (h History) WriteTable(w io.Writer) error {
	var t format.Sheet
	if len(h.Events) == 0 {
		t.Text("no card has failed or been drained")
	} else {
		t.Table([]string{"TIME", "HOST", "GPU", "MODEL", "EVENT", "XID", "JOBS", "REASON"},
			format.Fold("REASON", ""), format.ShortHosts(), format.Fold("JOBS", "job "), format.Drop("MODEL"))
	}
	for _, e := range h.Events {
		xid, reason := "-", e.Reason
		if e.Xid != 0 {
			xid = strconv.Itoa(e.Xid)
		}
		if e.By != "" {
			reason = strings.TrimSuffix("by "+e.By+": "+reason, ": ")
		}
		t.Row(stamp(e.Time), e.Host, strconv.Itoa(e.Index), cmp.Or(e.Model, "-"), string(e.Change), xid, cmp.Or(strings.Join(e.Jobs, ","), "-"), cmp.Or(reason, "-"))
	}
	if len(h.Repeaters) > 0 {
		t.Text("")
		t.Table([]string{"FAILURES", "HOST", "GPU", "UUID"}, format.ShortHosts(), format.Fold("UUID", ""))
	}
	for _, r := range h.Repeaters {
		t.Row(strconv.Itoa(r.Failures), r.Host, strconv.Itoa(r.Index), cmp.Or(r.UUID, "-"))
	}
	if len(h.Actions) > 0 {
		t.Text("")
		t.Table([]string{"TIME", "HOST", "JOB", "MANAGE", "REASON"}, format.Fold("REASON", ""), format.ShortHosts())
	}
	for _, a := range h.Actions {
		t.Row(stamp(a.Time), cmp.Or(a.Host, "-"), cmp.Or(a.Job, "-"), a.Action, a.Reason)
	}
	return t.Print(w)
}
