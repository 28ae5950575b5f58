package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

// Awaited returns the hosts whose part of the plan must wait for their reports.
func Awaited(hosts []*Host) []*Host {
	return Having(hosts, func(h *Host) bool { return Unready(h) && !h.Down() })
}

// byHost gathers sentences, each once with the hosts that it is true of.
type byHost struct {
	sentences []string
	where     map[string][]*Host
}

// add takes nil for a sentence about the whole cell.
func (b *byHost) add(h *Host, sentence string) {
	if sentence == "" {
		return
	}
	if b.where == nil {
		b.where = map[string][]*Host{}
	}
	if !slices.Contains(b.sentences, sentence) {
		b.sentences = append(b.sentences, sentence)
	}
	if h != nil {
		b.where[sentence] = append(b.where[sentence], h)
	}
}

func (b *byHost) lines() (lines []string) {
	for _, sentence := range b.sentences {
		if hosts := b.where[sentence]; hosts != nil {
			slices.SortFunc(hosts, func(a, b *Host) int { return cmp.Compare(a.Name, b.Name) })
			sentence = ListHosts(hosts) + ": " + sentence
		}
		lines = append(lines, sentence)
	}
	return lines
}

// Preface says in words what touches jobs without GPUs, or replaces a value of the site's.
func (p *Planner) Preface(changes Values, hosts []*Host) []string {
	var preface byHost
	add := preface.add
	for _, a := range slices.Backward(changes.Addresses()) {
		if a.Kind != KindQuota || !closesWays(a.Key) {
			add(p.Site.Find(a.Object), p.effect(a, changes[a]))
			continue
		}
		for _, sentence := range p.describeClosed(a.Key, changes[a]) {
			add(nil, sentence)
		}
	}
	for _, h := range Awaited(hosts) {
		const condition = "if it has GPUs, "
		if p.mayAssign(h) {
			hooks := p.Admission([]*Host{h})
			for _, a := range slices.Backward(hooks.Addresses()) {
				if effect := p.effect(a, hooks[a]); effect != "" {
					add(h, condition+effect)
				}
			}
		}
		for _, v := range h.Fixed {
			if c, ours := loadvalue.Lookup(v.Name, p.Names.Consumable); ours && v.Name != loadvalue.DrainName && v.Name != loadvalue.KeepName && !p.Site.Complexes.IsMap(v.Name) && !p.Log.owns(HostAt(h.Name, v.Name), p.Site.Values) {
				sentence := fmt.Sprintf("your %s=%s in complex_values is replaced by what the host reports", v.Name, v.Value)
				switch {
				case c.Consumable:
					sentence += ", unless yours is lower"
				case slices.Contains(loadvalue.Descriptions, v.Name):
					sentence += ", unless that would stop a job that asks for yours"
				}
				add(h, condition+sentence)
			}
		}
	}
	return preface.lines()
}

// mayAssign is for a host that has yet to report.
func (p *Planner) mayAssign(h *Host) bool { return p.Log.Assigns(h) && len(p.Obstacles(h)) == 0 }

// effect returns "" for a change that concerns GPU jobs alone, and replaces nothing of the site's.
func (p *Planner) effect(a Address, value string) string {
	s := p.Site
	old, h := s.Values[a], s.Find(a.Object)
	sites := old != "" && !p.Log.owns(a, s.Values)
	if a.Kind == KindConf && h != nil {
		old = s.Parameter(h, a.Key)
	}
	switch {
	case a == JSVAddress && value != "":
		return "every qsub, qrsh and qlogin, with or without GPUs, runs gpusensor's JSV and takes about 0.1 s longer; a job that asks only for a kind of card is given a count of 1"
	case a.Kind == KindQuota && old == "":
		return "resource quotas named " + sge.QuotaPrefix + "* keep the GPU hosts' books: they limit no other job, but show in qquota and slow the scheduling of waiting parallel jobs"
	case a == ticketWeight && p.Duties.GiveTickets():
		return fmt.Sprintf("the scheduler's %s, which holds for all jobs, goes from %s to %s, so that the tickets which manage gives to GPU jobs outweigh urgency", a.Key, old, value)
	case a.Kind == KindScheduler:
		return fmt.Sprintf("the scheduler's %s, which holds for all jobs, goes from %s to %s", a.Key, old, value)
	case a.Kind == KindComplex && old != "" && strings.Contains(value, " CSTRING "):
		return a.Key + " becomes a CSTRING, so that a request matches in any letter case"
	case a.Kind == KindComplex && old != "" && value != "":
		column := func(row string) string { return strings.Fields(row)[sge.ColumnUrgency] }
		return fmt.Sprintf("the urgency of %s, by which GPU jobs overtake others, goes from %s to %s", a.Key, column(old), column(value))
	case a.Kind == KindHost && sites:
		return fmt.Sprintf("your %s=%s in complex_values becomes %s", a.Key, old, value)
	case a.Key == ShepherdKey && s.shepherdIn(value) == "":
		return "jobs are no longer given their own cards, and every job sees them all"
	case a.Key == ShepherdKey && s.shepherdIn(old) == "":
		sentence := "every job starts through gpusensor's shepherd_cmd, and one that asks for no GPU sees none"
		if own := p.behind(old); own != "" {
			sentence += "; your " + own + " runs after it"
		}
		return sentence
	case a.Key == reportKey && value != "", a == reportingAddress:
		return fmt.Sprintf("%s goes from %s to %s", a.Key, old, value)
	case a.Key == "load_sensor" && slices.ContainsFunc(NameList(old), func(path string) bool { return !slices.Contains(NameList(value), path) }):
		return fmt.Sprintf("your load_sensor %s becomes %s", old, value)
	}
	return ""
}

// Outline is the part of a plan whose figures wait for reports.
func (p *Planner) Outline(hosts []*Host) []string {
	var pairs []string
	for _, name := range loadvalue.CapacityNames(p.Names) {
		pairs = append(pairs, name+"=...")
	}
	lines := []string{
		"wait for reports from " + ListHosts(hosts) + "; then, for each that has GPUs:",
		"  define gpu.<model>, gpu_mig.<profile> and the gpu.N.* complexes that it reports",
		"  set its complex_values " + strings.Join(pairs, ","),
		"  add a rule for it to the resource quotas " + sge.QuotaPrefix + "*, which tie together the ways of booking its cards",
	}
	hooks := p.Admission(Having(hosts, p.mayAssign))
	for _, a := range hooks.Addresses() {
		if line := fmt.Sprintf("  set its %s %s", a.Key, hooks[a]); a.Key != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
			if a.Key == ShepherdKey {
				lines = slices.Insert(lines, len(lines)-1, "  write the launcher "+hooks[a])
			}
		}
	}
	return lines
}

// Misfits names the cards that are probably not meant for jobs.
func (p *Planner) Misfits(hosts []*Host) (notes []string) {
	exclude := slices.Clone(p.exclude)
	for _, h := range hosts {
		for item := range strings.SplitSeq(h.Load.Get(loadvalue.MisfitsName), ";") {
			if uuid, why, found := strings.Cut(item, ":"); found {
				notes, exclude = append(notes, h.Name+": "+why), append(exclude, uuid)
			}
		}
	}
	if len(notes) == 0 {
		return nil
	}
	for i := range exclude {
		exclude[i] = fmt.Sprintf("%q", exclude[i])
	}
	return append(notes, "to keep jobs off such cards, put this in the settings file and run setup again:", "  exclude = ["+strings.Join(exclude, ", ")+"]")
}
