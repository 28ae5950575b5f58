package manage

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/why"
)

// barTime is how soon a change to a queue's access is noticed.
const barTime = 10 * time.Minute

// owner is a waiting job that only cards keep from starting, in a queue that is not a guests'.
type owner struct {
	sge.Job
	tasks  int // that wait
	excess int // of those, how many its -tc keeps from starting
	places []place
	// limits names what it shares with other jobs and could use up, such as its user's quota.
	limits []string
}

// place is a host as one job finds it.
type place interface {
	host() string
	// holds returns for how many cards a job counts there.
	holds(guest sge.Job) float64
	// fits reports whether the job could start once some have gone, and those of the earlier places have come.
	fits(gone []sge.Job, earlier []place) bool
}

type room struct {
	why.Room
	gpus   *why.Cell
	job    sge.Job
	queues []sge.Queue
}

func (r room) host() string                { return r.Host.Name }
func (r room) holds(guest sge.Job) float64 { return r.Holds(guest) }

func (r room) fits(gone []sge.Job, earlier []place) bool {
	var rooms []why.Room
	var jobs []sge.Job
	for _, p := range earlier {
		if other, is := p.(room); is {
			rooms, jobs = append(rooms, other.Room), append(jobs, other.job)
		}
	}
	return r.HasCards(gone, rooms) && r.HasRest(r.job, gone, jobs) &&
		slices.ContainsFunc(r.queues, func(q sge.Queue) bool { return r.gpus.Takes(q, append(jobs, r.job)) })
}

func (c *cell) isGuests(queue string) bool {
	name, _, _ := strings.Cut(queue, "@")
	return slices.Contains(c.GuestQueues, name)
}

// readGuests leaves out a job on several hosts, which Grid Engine may never send to those again.
func (c *cell) readGuests() {
	c.guests = map[string][]sge.Job{}
	owns := map[string]bool{}
	for _, job := range c.jobs.Running {
		owns[job.ID()] = owns[job.ID()] || !c.isGuests(job.Queue)
	}
	for _, job := range c.jobs.Running {
		host := sge.HostOf(job.Queue)
		if c.gpuJobs[job.Number] && !owns[job.ID()] && !job.Elsewhere && !strings.ContainsAny(job.State, "dt") && !slices.ContainsFunc(c.guests[host], job.Is) {
			c.guests[host] = append(c.guests[host], job)
		}
	}
}

// readOwners finds, in the order of priority, the waiting jobs for which guests might have to go.
func (c *cell) readOwners(gpus *why.Cell, ge *sge.Cell, scheduler sge.Object) error {
	if len(c.GuestQueues) == 0 {
		return nil
	}
	if c.weights.Ticket == 0 || c.weights.Ticket < c.weights.Urgency {
		return fmt.Errorf("no guest is requeued, since under the scheduler's %s it could take its cards back: run gpusensor setup --apply", sge.TicketWeight)
	}
	c.readGuests()
	c.barred = maps.Clone(c.last.Barred)
	maps.DeleteFunc(c.barred, func(_ string, until time.Time) bool { return !until.After(c.now) })
	if len(c.guests) == 0 {
		return nil
	}
	mostJobs, _ := sge.ParseNumber(scheduler.Get("maxujobs"))
	running, waitingTasks := c.runningByUser(), c.waitingTasks()
	rooms, passedOver, inspected := map[string][]why.Room{}, map[string]bool{}, 0
	for _, job := range c.jobs.InLine() {
		tasks := waitingTasks[job.Number]
		delete(waitingTasks, job.Number) // an array may be listed again
		kind := fmt.Sprintf("%.8x", sha256.Sum256([]byte(why.RequestKey(job))))
		switch {
		case tasks == 0, !c.gpuJobs[job.Number], passedOver[kind], !c.barred[kind].IsZero(), mostJobs > 0 && running[job.Owner] >= int(mostJobs):
			continue
		case len(job.Queues) > 0 && !slices.ContainsFunc(job.Queues, func(queue string) bool { return !c.isGuests(queue) }):
			continue
		case c.awaited(job.Number, tasks):
			continue
		}
		key := gpus.CardsKey(job)
		if _, known := rooms[key]; !known {
			rooms[key] = c.ifGuestsMatter(gpus.Rooms(job))
		}
		if len(rooms[key]) == 0 {
			continue
		}
		if inspected++; inspected > mostInspected {
			break
		}
		o, err := c.inspect(gpus, job, tasks, rooms[key], kind)
		if err != nil {
			return err
		}
		if mostJobs > 0 || len(gpus.SiteQuotas()) > 0 {
			o.limits = append(o.limits, "user "+job.Owner, "project "+job.Project)
		}
		if passedOver[kind] = len(o.places) == 0 || len(o.limits) > 0; len(o.places) > 0 && o.excess < o.tasks {
			c.owners = append(c.owners, o)
		}
	}
	return c.spareSessions(ge)
}

// ifGuestsMatter returns no rooms unless guests stand in the way in one of them.
func (c *cell) ifGuestsMatter(rooms []why.Room) []why.Room {
	if slices.ContainsFunc(rooms, func(r why.Room) bool {
		return len(c.guests[r.Host.Name]) > 0 && r.HasCards(c.guests[r.Host.Name], nil) && !r.HasCards(nil, nil)
	}) {
		return rooms
	}
	return nil
}

func (c *cell) inspect(gpus *why.Cell, job sge.Job, tasks int, rooms []why.Room, kind string) (o owner, err error) {
	hosts := make([]*cluster.Host, len(rooms))
	for i, r := range rooms {
		hosts[i] = r.Host
	}
	prospects, err := gpus.Prospects(job, hosts, c.now)
	if err != nil || prospects.Queues == nil || prospects.InReservation {
		return o, err
	}
	if o.Job, o.tasks = job, tasks; prospects.MostTasks > 0 {
		o.excess = max(tasks+c.runningTasks(job.Number)-prospects.MostTasks, 0)
	}
	own := func(queues []sge.Queue) []sge.Queue {
		return slices.DeleteFunc(slices.Clone(queues), func(q sge.Queue) bool { return c.isGuests(q.Name) })
	}
	admitted, wasGuest := false, slices.Contains(c.last.Evicted, job.Number)
	for _, r := range rooms {
		all, open := prospects.Queues[r.Host.Name], own(prospects.Open[r.Host.Name])
		admitted = admitted || len(own(all)) > 0
		// Jobs that can land in either queue would otherwise requeue each other for ever.
		mayBeGuestAgain := wasGuest && len(own(all)) < len(all)
		if kept := r.Host.KeptFor(); len(open) > 0 && !mayBeGuestAgain && (kept == "" || kept == job.Number) {
			o.places = append(o.places, room{r, gpus, job, open})
		}
	}
	if !admitted {
		if c.barred == nil {
			c.barred = map[string]time.Time{}
		}
		c.barred[kind] = c.now.Add(barTime)
	}
	for _, r := range job.Resources {
		if slices.ContainsFunc(hosts, func(h *cluster.Host) bool { return slices.Contains(h.Global, r.Name) }) {
			o.limits = append(o.limits, r.Name)
		}
	}
	return o, nil
}

// spareSessions takes out the guests that a requeue would end, and those in an advance reservation.
func (c *cell) spareSessions(ge *sge.Cell) error {
	var numbers []string
	for _, o := range c.owners {
		for _, p := range o.places {
			for _, guest := range c.guests[p.host()] {
				numbers = append(numbers, guest.Number)
			}
		}
	}
	batch := map[string]bool{}
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(numbers))), jobsPerCall) {
		details, err := ge.Details(some)
		if err != nil {
			c.owners = nil
			return err
		}
		for number, text := range details {
			batch[number] = !sge.Interactive(text) && sge.ParseReservationID(text) == ""
		}
	}
	for host, guests := range c.guests {
		c.guests[host] = slices.DeleteFunc(guests, func(guest sge.Job) bool { return !batch[guest.Number] })
	}
	return nil
}

func (c *cell) runningByUser() map[string]int {
	counts, seen := map[string]int{}, map[string]bool{}
	for _, job := range c.jobs.Running {
		if !seen[job.ID()] {
			counts[job.Owner]++
		}
		seen[job.ID()] = true
	}
	return counts
}

func (c *cell) runningTasks(number string) int {
	tasks := map[string]bool{}
	for _, job := range c.jobs.Running {
		if job.Number == number {
			tasks[job.Tasks] = true
		}
	}
	return len(tasks)
}

// waitingTasks counts those in line, by job.
func (c *cell) waitingTasks() map[string]int {
	counts := map[string]int{}
	for _, job := range c.jobs.InLine() {
		counts[job.Number] += job.CountTasks()
	}
	return counts
}
