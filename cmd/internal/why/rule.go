package why

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// ask is the part of a job that decides which cards it needs.
type ask struct {
	sge.Job // with only the requests about GPUs
	// perHost is the allocation_rule of a parallel job that may span hosts: its slots on each, or 1 if those can be any number.
	perHost int
}

func (c *Cell) newAsk(job sge.Job) ask {
	a := ask{Job: job}
	a.RunTime = sge.RunTime(job.Resources)
	a.Resources = c.Ours(c.withDefaults(job.Resources))
	for i, r := range a.Resources {
		// Without assignment a part of a card is only a matter for the scheduler's books.
		if !c.assigns && request.IsCount(r.Name, c.names) && !r.PerSlot() {
			a.Resources[i].Number = math.Ceil(r.Number)
		}
	}
	a.Slots = max(a.Slots, 1)
	if a.PE != "" && a.MostSlots > 1 {
		if _, known := c.rules[a.PE]; !known {
			c.rules[a.PE] = c.scheduler.AllocationRule(a.PE)
		}
		if rule := c.rules[a.PE]; rule != "$pe_slots" {
			a.perHost, _ = strconv.Atoi(rule)
			a.perHost = max(a.perHost, 1)
		}
	}
	return a
}

// placements returns each way in which the job could come to the host that runs its script.
func (c *Cell) placements(a ask) (all []request.Job) {
	if a.perHost > 0 {
		return []request.Job{{Resources: a.Resources, Slots: a.perHost, Spread: true}}
	}
	for slots := a.Slots; slots <= max(a.Slots, min(a.MostSlots, a.Slots+100)); slots++ { // within which any fraction comes to a whole card
		all = append(all, request.Job{Resources: a.Resources, Slots: slots, Spread: !c.assigns})
	}
	return all
}

// interpret is what any host that shares its cards would make of a job.
func (c *Cell) interpret(a request.Job, offer sensor.Offer) (request.Request, error) {
	return request.Interpret(a, config.Settings{Report: c.names, Policy: sensor.Policy{Share: true}}, offer)
}

// request is what a host's sensor would make of a job.
func (c *Cell) request(a request.Job, h *host, s *sensor.Snapshot) (request.Request, error) {
	settings := config.Settings{Report: c.names, Policy: sensor.Policy{Share: c.shares}}
	for _, v := range h.policy.Own {
		settings.Report.Omit = append(settings.Report.Omit, v.Name)
	}
	return request.On(s, a, settings)
}

// admits reports whether a sensor with this snapshot would let the job start.
func (c *Cell) admits(a request.Job, h *host, s *sensor.Snapshot) bool {
	w, err := c.request(a, h, s)
	if err != nil {
		return false
	}
	if w.Empty() { // it gets no card, but the scheduler still looks for a host that has what it names
		for _, n := range w.Booked {
			w.Cards += n
		}
		if w.Cards == 0 {
			return a.Remote || slices.ContainsFunc(s.Cards, func(card sensor.Card) bool { return w.Suits(&card) })
		}
	}
	_, err = alloc.Choose(s, w.Need)
	return err == nil
}

func (c *Cell) serves(a ask, h *host, s *sensor.Snapshot) bool {
	if slices.ContainsFunc(sge.OnHost(a.Resources, 1, false), func(r sge.Resource) bool { return !c.suitsHost(r, h) }) {
		return false
	}
	return slices.ContainsFunc(c.placements(a), func(placement request.Job) bool { return c.admits(placement, h, s) })
}

// hostWide names the values that say nothing of any one card, and do not change with the load.
var hostWide = []string{cudaName, driverName, totalName}

// suitsHost covers what the scheduler checks and admission does not.
func (c *Cell) suitsHost(r sge.Resource, h *host) bool {
	if model := c.modelOf(r); model != "" && r.Number > 0 && !r.Default {
		return h.has(model)
	}
	if h.policy.Own.Get(r.Name) != "" {
		return slices.ContainsFunc(h.policy.Own, func(v sge.Attribute) bool { return v.Name == r.Name && c.meets(r, v.Value, 1) })
	}
	value := h.Values.Get(r.Name)
	return value == "" || !slices.Contains(hostWide, r.Name) || c.meets(r, value, 1)
}

// spreads reports whether the job needs cards on each of several hosts.
func (a ask) spreads() bool {
	return a.perHost > 0 && slices.ContainsFunc(a.Resources, func(r sge.Resource) bool { return r.OnEachHost() && r.Number > 0 })
}

// slotsWithCards leaves out the script's slot if that needs no card.
func (a ask) slotsWithCards() int {
	if slices.ContainsFunc(a.Resources, func(r sge.Resource) bool { return r.OnEachHost() && r.Scope == sge.GlobalScope }) {
		return a.Slots
	}
	return a.Slots - max(a.perHost, 1)
}

// slotsOn returns for how many of such a job's slots a host has cards.
func (c *Cell) slotsOn(a ask, h *host, s *sensor.Snapshot) int {
	most := a.Slots
	if a.perHost > 1 {
		most = a.perHost
	}
	slots := sort.Search(most, func(n int) bool {
		return !c.admits(request.Job{Resources: a.Resources, Slots: n + 1, Spread: true, Remote: true}, h, s)
	})
	return slots / a.perHost * a.perHost
}

// Verdict says whether a request can ever be met.
type Verdict struct {
	Never   string // why not; empty if it can
	Nearest string // then qsub's options for a request that can, if there is one

	ask    ask
	able   []*host
	unsure []*host // not all of their cards are known, and the scheduler's books allow the job there
}

func (v Verdict) String() string {
	text := fmt.Sprintf("%s can never be met in this cell: %s", v.ask.options(), v.Never)
	if v.Nearest != "" {
		text += ". The nearest request that can is " + v.Nearest
	}
	return text
}

// Judge takes cards that are busy, drained or failed, and hosts that are down, for ones that will come back.
func (c *Cell) Judge(job sge.Job) (v Verdict, err error) {
	v.ask = c.newAsk(job)
	if !slices.ContainsFunc(v.ask.Resources, c.decides) {
		return v, nil
	}
	if err := c.invalid(v.ask); err != nil {
		v.Never, v.Nearest = err.Error(), c.nearest(v.ask)
		return v, nil
	}
	slots := 0
	for _, h := range c.hosts {
		if c.serves(v.ask, h, h.idle) {
			v.able = append(v.able, h)
		}
		if v.ask.spreads() {
			slots += c.slotsOn(v.ask, h, h.idle)
		}
	}
	tooFew := v.ask.spreads() && slots < v.ask.slotsWithCards()
	if len(v.able) > 0 && !tooFew {
		return v, nil
	}
	if v.unsure, err = c.unsure(v); err != nil || len(v.unsure) > 0 {
		return v, err
	}
	if len(v.able) == 0 {
		v.Never, v.Nearest = c.lack(v.ask), c.nearest(v.ask)
		return v, nil
	}
	v.Never = fmt.Sprintf("all hosts together have such cards for %d slots", slots)
	if slots > 0 && !sge.Scoped(v.ask.Resources) {
		fewer := v.ask
		fewer.Slots = slots
		v.Nearest = fewer.options()
	}
	return v, nil
}

// decides reports whether a request has a say in which cards will do.
func (c *Cell) decides(r sge.Resource) bool {
	_, isFigure := request.Figure(r.Name, sensor.Figures{})
	counts := r.Consumable != 0 && (request.IsCount(r.Name, c.names) || c.isSliceOrModel(r))
	return r.Name == modelName || slices.Contains(hostWide, r.Name) || r.Number != 0 && (isFigure || counts) || c.Complexes.Rows.Get(r.Name) == ""
}

// invalid returns what every host would say to the request, whatever its cards.
func (c *Cell) invalid(a ask) (first error) {
	anyHost := sensor.Offer{ByModel: map[string]int{}}
	for _, r := range a.Resources {
		if c.Complexes.Rows.Get(r.Name) == "" {
			return errors.New(c.unknownName(r))
		}
		if model := c.modelOf(r); model != "" && !r.Default && c.assigns {
			anyHost.ByModel[model] = 1
		}
	}
	for _, placement := range c.placements(a) {
		_, err := c.interpret(placement, anyHost)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, errors.Unwrap(errors.Unwrap(err)), err) // without the words that repeat the request
	}
	return first
}

func (c *Cell) resource(name string, amount float64) sge.Resource {
	return c.Complexes.Resource(name, strconv.FormatFloat(math.Floor(amount*1e6)/1e6, 'f', -1, 64))
}
