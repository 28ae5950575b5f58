package doctor

import (
	"fmt"
	"os"
	"slices"
	"time"

	"gpusensor/cmd/internal/manage"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
)

// passGap allows for a few passes that are missed.
const passGap = 5 * time.Minute

const neglect = "so shares can starve larger jobs, and none of its other duties is done"

func (d *doctor) checkWeights() {
	want := plan.Values{}
	d.WantWeights(want)
	if len(d.Site.Changes(want)) > 0 {
		d.found(plan.ApplyCommand, fmt.Sprintf("the scheduler's %s does not follow the settings fair_share and guest_queues", sge.TicketWeight))
	}
}

func (d *doctor) checkPasses(last manage.Pass, now time.Time) {
	if !d.Manages() {
		return
	}
	s := d.Site
	launcher, err := os.Stat(s.Path(sge.ManageLauncher))
	lost := slices.Contains(d.Log.CronEntries(), s.Cron.Address) && s.Values[s.Cron.Address] == ""
	since := "has never completed a pass"
	if !last.Time.IsZero() {
		since = fmt.Sprintf("has completed no pass since %s, on %s", last.Time.Local().Format(time.DateTime), last.Host)
	}
	if err := d.CheckDuties(); err != nil {
		d.found("correct the settings file", err.Error())
	}
	if last.Trouble != "" {
		d.found("remove that cause; the next pass tries again", "the last pass of gpusensor manage could not do all: "+last.Trouble)
	}
	switch {
	case err != nil:
		d.found(plan.ApplyCommand, "nothing runs gpusensor manage, "+neglect)
	case lost:
		d.found(plan.ApplyCommand, fmt.Sprintf("%s, which runs gpusensor manage, is missing", s.Cron.Key))
	case now.Sub(last.Time) > passGap && now.Sub(launcher.ModTime()) > passGap:
		mend := fmt.Sprintf("run %s as a manager to see whether it fails; and see that cron runs, with the line * * * * * %s", s.Path(sge.ManageLauncher), s.CronCommand())
		if entries := d.Log.CronEntries(); len(entries) > 0 {
			mend = fmt.Sprintf("on %s: see that cron runs and has %s, and run %s as root to see whether it fails", entries[0].Object, entries[0].Key, s.Path(sge.ManageLauncher))
		}
		d.found(mend, "gpusensor manage "+since+", "+neglect)
	}
}
