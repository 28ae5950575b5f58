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

// Preface says in words what touches jobs without GPUs, or replaces a value of the site's.
func (p *Planner) Preface(changes Values, hosts []*Host) []string {
	var sentences []string
	where := map[string][]*Host{}
	add := func(h *Host, sentence string) {
		if sentence != "" && !slices.Contains(sentences, sentence) {
			sentences = append(sentences, sentence)
		}
		if h != nil {
			where[sentence] = append(where[sentence], h)
		}
	}
	for _, a := range slices.Backward(changes.Addresses()) {
		add(p.Site.Find(a.Object), p.effect(a, changes[a]))
	}
	for _, h := range Awaited(hosts) {
		const condition = "if it has GPUs, "
		if p.Log.Assigns(h) {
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
				if c.Consumable {
					sentence += ", unless yours is lower"
				}
				add(h, condition+sentence)
			}
		}
	}
	for i, sentence := range sentences {
		if hosts := where[sentence]; hosts != nil {
			slices.SortFunc(hosts, func(a, b *Host) int { return cmp.Compare(a.Name, b.Name) })
			sentences[i] = ListHosts(hosts) + ": " + sentence
		}
	}
	return sentences
}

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
		return "every qsub, qrsh and qlogin, with or without GPUs, runs gpusensor's JSV and takes about 0.1 s longer"
	case a.Kind == KindQuota && old == "":
		return "resource quotas named " + sge.QuotaPrefix + "* keep the GPU hosts' books: they limit no other job, but show in qquota and slow the scheduling of waiting parallel jobs"
	case a.Kind == KindScheduler:
		return fmt.Sprintf("the scheduler's %s, which holds for all jobs, goes from %s to %s", a.Key, old, value)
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
	hooks := p.Admission(Having(hosts, p.Log.Assigns))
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
