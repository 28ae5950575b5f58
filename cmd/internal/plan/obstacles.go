package plan

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// Obstacle is something of the site's under which assignment would not work.
type Obstacle struct{ Problem, Mend string }

// Obstacles returns those on a host.
func (p *Planner) Obstacles(h *Host) (all []Obstacle) {
	for _, script := range p.Site.overriders(h) {
		all = append(all, Obstacle{script + ", which overrides the grants", "take that out of it, or take it off the GPU hosts and their queues"})
	}
	for _, d := range p.displacements(h) {
		for _, queue := range h.Queues {
			evicts := strings.HasPrefix(queue.Get("suspend_method"), "/") || !sge.IsNone(queue.Get("ckpt_list"))
			if guest := queue.Get("qname"); d.BySlots && !evicts && slices.Contains(d.Guests, guest) {
				all = append(all, Obstacle{
					fmt.Sprintf("%s suspends and resumes the jobs of %s by their slots, whichever cards they hold", d.Queue, guest),
					fmt.Sprintf("have the suspend_method of %s requeue them, or make it %[1]s=1 in the subordinate_list", guest),
				})
			}
		}
	}
	return all
}

// Obstructed says where one stands in the way of assignment.
func (p *Planner) Obstructed(hosts []*Host) []string {
	var notes byHost
	for _, h := range Having(hosts, func(h *Host) bool { return p.Log.Assigns(h) && h.Status() != sensor.NoGPU }) {
		for _, o := range p.Obstacles(h) {
			if p.Site.Hooked(h) {
				notes.add(h, o.Problem+": "+o.Mend)
			} else {
				notes.add(h, "assignment stays off, since "+o.Problem+". To turn it on, "+o.Mend+", and run setup again")
			}
		}
	}
	return notes.lines()
}

// checkObstacles fails if --assign would have no host left.
func (p *Planner) checkObstacles(hosts []*Host) error {
	hosts = Having(hosts, func(h *Host) bool { return h.Status() != sensor.NoGPU })
	if p.Assign != On || len(hosts) == 0 || slices.ContainsFunc(hosts, func(h *Host) bool { return p.Site.Hooked(h) || len(p.Obstacles(h)) == 0 }) {
		return nil
	}
	return fmt.Errorf("%s.\nOr leave out --assign", strings.Join(p.Obstructed(hosts), ".\n"))
}
