package why

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// The causes, in the order in which they are told.
const (
	causeQuota    = "quota"
	causeHeld     = "held"
	causeDrained  = string(sensor.Drained)
	causeFailed   = string(sensor.Failed)
	causeBusy     = string(sensor.Busy)
	causeHosts    = "hosts"
	causeQueues   = "queues"
	causeReserved = "reserved"
	causeOffer    = "not on offer"
	causeLine     = "in line"
	causeShare    = "fair share"
	causeEarliest = "earliest"
	causeManage   = "manage"
	causeRefusal  = "last refusal"
)

var causeOrder = []string{causeQuota, causeHeld, causeDrained, causeFailed, causeBusy, causeHosts, causeQueues, causeReserved, causeOffer, causeLine, causeShare, causeEarliest, causeManage, causeRefusal}

// causes gathers what stands between a job and the hosts that could serve it.
type causes struct {
	items map[string][]string // by cause
	held  map[string]*holding // by owner
	ready []*host
	slots int // that the ready hosts have free, with cards
}

type holding struct{ jobs, hosts []string }

func newCauses() *causes {
	return &causes{items: map[string][]string{}, held: map[string]*holding{}}
}

func (f *causes) add(cause, text string) {
	if text != "" {
		f.items[cause] = append(f.items[cause], text)
	}
}

// examine notes what keeps the job from one host, whose queues it may use.
func (c *Cell) examine(f *causes, a ask, h *host, queues []sge.Queue) {
	if !h.working() {
		f.add(causeHosts, fmt.Sprintf("%s is %s", h.Name, h.Status))
		return
	}
	trouble := h.QueueTrouble(queues)
	open := slices.DeleteFunc(slices.Clone(queues), func(q sge.Queue) bool { return q.Trouble() != "" || c.shortInQueue(a, q) != nil })
	if trouble == "" && len(open) == 0 {
		trouble = c.usedUp(a, h, queues)
	}
	if trouble != "" {
		f.add(causeQueues, fmt.Sprintf("%s: %s", h.Name, trouble))
	}
	now := h.now()
	short := now != nil && !c.serves(a, h, now)
	if now != nil && (short || a.spreads()) && !c.blameCards(f, a, h, now) && short {
		f.add(causeFailed, fmt.Sprintf("%s: it has fewer such cards than when it was set up", h.Name))
	}
	if short {
		return
	}
	if len(open) > 0 && !slices.ContainsFunc(open, func(q sge.Queue) bool { return c.reservedFrom(a, h, now, q) == "" }) {
		f.add(causeReserved, fmt.Sprintf("%s: %s", h.Name, c.reservedFrom(a, h, now, open[0])))
	} else if offer := c.shortOffer(a, h, now != nil); offer != "" {
		f.add(causeOffer, fmt.Sprintf("%s %s", h.Name, offer))
	} else if trouble == "" {
		f.ready = append(f.ready, h)
		if a.spreads() {
			f.slots += min(c.slotsOn(a, h, cmp.Or(now, h.idle)), h.FreeSlots(open))
		}
	}
}

// usedUp describes the queues that have too little left of a consumable of their own.
func (c *Cell) usedUp(a ask, h *host, queues []sge.Queue) string {
	var texts []string
	for _, q := range queues {
		short := c.shortInQueue(a, q)
		if short == nil {
			continue
		}
		var jobs []string
		for _, held := range c.holders(h) {
			if held.queue == q.Name && held.Booked(short.Name) > 0 {
				jobs = append(jobs, held.Number+" of "+held.Owner)
			}
		}
		text := fmt.Sprintf("%s has only %s=%s left of its own", q.Name, short.Name, trimZeros(q.Values.Get(short.Name)))
		if len(jobs) > 0 {
			text += fmt.Sprintf(" (job %s)", cluster.Some(slices.Compact(jobs), ", "))
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ", ")
}

// blameCards notes each card that would be of use if it were free, and reports whether there is one.
func (c *Cell) blameCards(f *causes, a ask, h *host, now *sensor.Snapshot) (found bool) {
	w, _ := c.request(c.placements(a)[0], h, now)
	withheld := map[[2]string][]string{} // indices, by state and reason
	for _, card := range h.Cards {
		at := slices.IndexFunc(h.idle.Cards, func(idle sensor.Card) bool { return card.Index != nil && idle.Index == *card.Index })
		if card.Index == nil || at >= 0 && !ofUse(w, h.idle.Cards[at]) {
			continue
		}
		switch sensor.State(card.State) {
		case sensor.Failed, sensor.Drained, sensor.Busy:
			key := [2]string{card.State, card.Reason}
			withheld[key], found = append(withheld[key], fmt.Sprint(*card.Index)), true
		case sensor.InJob, sensor.Shared, sensor.MIG:
			f.hold(card)
			found = true
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(withheld), func(a, b [2]string) int { return slices.Compare(withheld[a], withheld[b]) }) {
		f.add(key[0], fmt.Sprintf("%s gpu %s: %s", h.Name, strings.Join(withheld[key], ","), cmp.Or(key[1], "no reason is reported")))
	}
	return found
}

func ofUse(w request.Request, card sensor.Card) bool {
	booked := 0
	for _, n := range w.Booked {
		booked += n
	}
	switch {
	case !w.Suits(&card), booked > 0 && booked >= w.Cards && w.Booked[card.Model] == 0:
		return false
	case card.LacksInstances():
		return w.ShareBytes > 0 || len(w.Instances) > 0
	case w.ShareBytes > 0:
		return largestSlice(card) >= float64(w.ShareBytes)
	case len(w.Instances) > 0:
		return slices.ContainsFunc(card.Instances, func(in sensor.Instance) bool { return w.Instances[in.Kind()] > 0 })
	}
	return !card.MIG
}

func (f *causes) hold(card cluster.Card) {
	owner := cmp.Or(strings.Join(card.Users, " and "), "processes of no known owner")
	if f.held[owner] == nil {
		f.held[owner] = new(holding)
	}
	h := f.held[owner]
	for _, job := range card.Jobs {
		if !slices.Contains(h.jobs, job) {
			h.jobs = append(h.jobs, job)
		}
	}
	h.hosts = append(h.hosts, card.Host)
}

// shortOffer compares the request with the values by which the scheduler goes.
func (c *Cell) shortOffer(a ask, h *host, cardsKnown bool) string {
	if h.policy.Waits {
		return "is new, and waits for gpusensor setup --apply"
	}
	if job := h.KeptFor(); job != "" && job != a.Number {
		return "keeps its cards for job " + job
	}
	// Without per-card values, only these tell what the quota leaves.
	if !cardsKnown {
		w, _ := c.request(c.placements(a)[0], h, h.idle)
		if free, known := h.Number("gpu_free"); known && float64(w.Cards) > free {
			return fmt.Sprintf("has %s free", plural(int(free), "card"))
		} else if slice := h.LargestSlice(); w.ShareBytes > slice && len(h.idle.Offer.ByProfile) == 0 {
			return fmt.Sprintf("has room for %.1fG", float64(slice)/(1<<30))
		}
	}
	for _, r := range sge.OnHost(a.Resources, c.placements(a)[0].Slots, false) {
		text := h.Values.Get(r.Name)
		if have, isNumber := h.Number(r.Name); isNumber && !c.isSize(r) && !strings.HasSuffix(c.Complexes.Column(r.Name, sge.ColumnType), "STRING") {
			text = fmt.Sprint(have)
		}
		switch {
		case c.meets(r, text, c.placements(a)[0].Slots), r.Default && text == "", h.policy.Own.Get(r.Name) != "":
		case text == "" && slices.ContainsFunc(h.Queues, func(q sge.Queue) bool { return q.Values.Get(r.Name) != "" }):
		case text == "":
			return "reports no " + r.Name
		case slices.Contains(h.Booked, r.Name):
			return fmt.Sprintf("has only %s=%s left to book", r.Name, text)
		case r.Name == modelName && strings.Contains(text, "+"):
			return fmt.Sprintf("reports %s=%s, which only a pattern with stars matches", r.Name, text)
		default:
			return fmt.Sprintf("reports %s=%s", r.Name, text)
		}
	}
	return ""
}

// meets is the scheduler's test of one value. It allows for qhost's rounding of sizes.
func (c *Cell) meets(r sge.Resource, value string, slots int) bool {
	have, isNumber := sge.ParseNumber(value)
	switch relop := c.Complexes.Column(r.Name, sge.ColumnRelop); {
	case value == "":
		return false
	case relop == "<=" && isNumber && c.isSize(r):
		return r.Amount(slots, false) <= have*roundingRoom
	case relop == "<=" && isNumber:
		return r.Amount(slots, false) <= have
	case relop == ">=" && isNumber:
		return r.Number >= have
	case relop == "==" && !isNumber:
		if c.Complexes.Column(r.Name, sge.ColumnType) == "CSTRING" {
			r.Text, value = strings.ToLower(r.Text), strings.ToLower(value)
		}
		matches, err := sge.ParsePattern(r.Text)
		return err != nil || matches(value)
	}
	return true
}

// lines returns one for each cause, with the largest holders first.
func (f *causes) lines() (lines []string) {
	owners := slices.SortedFunc(maps.Keys(f.held), func(a, b string) int {
		return cmp.Or(len(f.held[b].hosts)-len(f.held[a].hosts), cmp.Compare(a, b))
	})
	items := maps.Clone(f.items)
	for _, owner := range owners {
		h := f.held[owner]
		text := fmt.Sprintf("%s by %s on %s", plural(len(h.hosts), "card"), owner, cluster.Some(slices.Compact(slices.Clone(h.hosts)), ", "))
		if len(h.jobs) > 0 {
			text += fmt.Sprintf(" (job %s)", cluster.Some(h.jobs, ", "))
		}
		items[causeHeld] = append(items[causeHeld], text)
	}
	const most = 3
	for _, cause := range causeOrder {
		all := items[cause]
		if len(all) > most {
			all = append(slices.Clone(all[:most-1]), fmt.Sprintf("and %d more", len(all)-most+1))
		}
		for _, item := range all {
			lines, cause = append(lines, fmt.Sprintf("  %-12s  %s", cause, item)), ""
		}
	}
	return lines
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
