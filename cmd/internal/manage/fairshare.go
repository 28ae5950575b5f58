package manage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/why"
)

// mostPools bounds the tickets where the site gives out its own, which count the less the more any job has.
const mostPools = 16

// rivals returns the users whose GPU jobs are in line.
func (c *cell) rivals() []string {
	users := map[string]bool{}
	for _, job := range c.jobs.InLine() {
		if c.gpuJobs[job.Number] {
			users[job.Owner] = true
		}
	}
	return slices.Sorted(maps.Keys(users))
}

func (c *cell) readUse(folder *records.Folder) error {
	switch {
	case c.FairShare == 0:
		return nil
	case folder.Path == "":
		return errNoRecords
	case len(c.rivals()) < 2:
		c.hours = map[string]float64{}
		return nil
	}
	hours, err := folder.RecentUse(c.now, c.FairShare)
	if err != nil {
		return fmt.Errorf("fair share cannot read the records: %w", err)
	}
	c.hours = hours
	return nil
}

// standings gives the heaviest user no tickets, and each lighter one a step more. So a newcomer changes nobody else's.
func (c *cell) standings() map[string]why.Standing {
	switch {
	case c.FairShare == 0:
		return nil
	case c.hours == nil:
		return c.last.Standings
	}
	users, levels := c.rivals(), []float64(nil)
	for _, user := range users {
		levels = append(levels, -c.hours[user])
	}
	levels = slices.Compact(slices.Sorted(slices.Values(levels)))
	// A step outweighs all that the site's own policies can give a job, until there are too many users for that.
	step := 2 * c.weights.Pool
	for step*float64(len(levels)-1) > mostPools*c.weights.Pool {
		step /= 2
	}
	all := map[string]why.Standing{}
	for _, user := range users {
		all[user] = why.Standing{Hours: records.Round(c.hours[user], 4), Tickets: slices.Index(levels, -c.hours[user]) * (int(step) + ticketStep)}
	}
	return all
}

// fairShare gives each waiting GPU job its owner's tickets, and takes back those that a job no longer needs.
func fairShare(c *cell, next *Pass) (actions []Action) {
	next.Standings = c.standings()
	due := map[string]int{} // by job
	for _, job := range c.jobs.InLine() {
		if c.gpuJobs[job.Number] {
			due[job.Number] = next.Standings[job.Owner].Tickets
		}
	}
	raised, back, seen := map[string][]string{}, []string(nil), map[string]bool{}
	for _, job := range slices.Concat(c.jobs.Waiting, c.jobs.Running) {
		switch tickets := due[job.Number]; {
		case seen[job.Number], !c.mayAlter(job), job.Tickets == tickets, next.Evictions[job.Number].raises(c.now):
		case tickets == 0:
			back = append(back, job.Number)
		default:
			raised[job.Owner] = append(raised[job.Owner], job.Number)
		}
		seen[job.Number] = true
	}

	action := func(verb, reason string, change setTickets, routine bool) {
		a := Action{Action: records.Action{Duty: "fair share", Action: verb, Reason: reason}, change: change, routine: routine}
		if len(change.jobs) == 1 {
			a.Job = change.jobs[0]
		}
		actions = append(actions, a)
	}
	for _, user := range slices.SortedFunc(maps.Keys(raised), func(a, b string) int {
		return cmp.Or(next.Standings[b].Tickets-next.Standings[a].Tickets, cmp.Compare(a, b))
	}) {
		s := next.Standings[user]
		next.gives(user, s.Tickets)
		action("rank", fmt.Sprintf("%s has had %.2f GPU-hours of late, so %s %d tickets", user, s.Hours, countJobs(len(raised[user]), "gets", "get"), s.Tickets),
			setTickets{s.Tickets, raised[user]}, s.Tickets == c.last.Standings[user].Tickets)
	}
	if len(back) > 0 {
		action("unrank", countJobs(len(back), "needs its", "need their")+" tickets no longer", setTickets{0, back}, c.GiveTickets())
	}
	return actions
}

func countJobs(n int, ofOne, ofMany string) string {
	if n == 1 {
		return "1 job " + ofOne
	}
	return fmt.Sprintf("%d jobs %s", n, ofMany)
}
