package setup

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
)

// rehearse goes through the stages on a copy of the site, and returns all that they would change.
func (r *run) rehearse() (values, error) {
	site, record := *r.site, *r.record
	site.values, site.confs = maps.Clone(site.values), maps.Clone(site.confs)
	trial := &run{planner: r.planner, cell: silentCell{r.cell}, out: io.Discard}
	trial.site, trial.record, trial.Apply = &site, &record, false
	err := trial.stages()
	return r.site.changes(site.values), err
}

// silentCell prints no plan.
type silentCell struct{ cell }

func (silentCell) change(*site, values, kind, bool) error { return nil }
func (silentCell) announce(*site, bool) error             { return nil }

// awaited returns the hosts whose part of the plan must wait for their reports.
func awaited(hosts []*host) []*host {
	return having(hosts, func(h *host) bool { return unready(h) && !h.down() })
}

// preface says in words what touches jobs without GPUs, or replaces a value of the site's.
func (p *planner) preface(changes values, hosts []*host) []string {
	var sentences []string
	where := map[string][]*host{}
	add := func(h *host, sentence string) {
		if sentence != "" && !slices.Contains(sentences, sentence) {
			sentences = append(sentences, sentence)
		}
		if h != nil {
			where[sentence] = append(where[sentence], h)
		}
	}
	for _, a := range slices.Backward(changes.addresses()) {
		add(p.site.find(a.Object), p.effect(a, changes[a]))
	}
	for _, h := range awaited(hosts) {
		const condition = "if it has GPUs, "
		if p.record.assigns(h) {
			hooks := p.admission([]*host{h})
			for _, a := range slices.Backward(hooks.addresses()) {
				if effect := p.effect(a, hooks[a]); effect != "" {
					add(h, condition+effect)
				}
			}
		}
		for _, v := range h.fixed {
			if c, ours := format.Lookup(v.Name, p.names.Consumable); ours && v.Name != format.DrainName && !p.site.complexes.IsMap(v.Name) && !p.record.owns(address{kindHost, h.name, v.Name}, p.site.values) {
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
			slices.SortFunc(hosts, func(a, b *host) int { return cmp.Compare(a.name, b.name) })
			sentences[i] = listHosts(hosts) + ": " + sentence
		}
	}
	return sentences
}

// effect returns "" for a change that concerns GPU jobs alone, and replaces nothing of the site's.
func (p *planner) effect(a address, value string) string {
	s := p.site
	old, h := s.values[a], s.find(a.Object)
	sites := old != "" && !p.record.owns(a, s.values)
	if a.Kind == kindConf && h != nil {
		old = s.parameter(h, a.Key)
	}
	switch {
	case a == jsvAddress && value != "":
		return "every qsub, qrsh and qlogin, with or without GPUs, runs gpusensor's JSV and takes about 0.1 s longer"
	case a.Kind == kindScheduler:
		return fmt.Sprintf("the scheduler's %s, which holds for all jobs, goes from %s to %s", a.Key, old, value)
	case a.Kind == kindComplex && old != "" && value != "":
		column := func(row string) string { return strings.Fields(row)[gridengine.ColumnUrgency] }
		return fmt.Sprintf("the urgency of %s, by which GPU jobs overtake others, goes from %s to %s", a.Key, column(old), column(value))
	case a.Kind == kindHost && sites:
		return fmt.Sprintf("your %s=%s in complex_values becomes %s", a.Key, old, value)
	case a.Key == shepherdKey && s.shepherdIn(value) == "":
		return "jobs are no longer given their own cards, and every job sees them all"
	case a.Key == shepherdKey && s.shepherdIn(old) == "":
		sentence := "every job starts through gpusensor's shepherd_cmd, and one that asks for no GPU sees none"
		if own := p.behind(old); own != "" {
			sentence += "; your " + own + " runs after it"
		}
		return sentence
	case a.Key == reportKey && value != "", a == reportingAddress:
		return fmt.Sprintf("%s goes from %s to %s", a.Key, old, value)
	case a.Key == "load_sensor" && slices.ContainsFunc(nameList(old), func(path string) bool { return !slices.Contains(nameList(value), path) }):
		return fmt.Sprintf("your load_sensor %s becomes %s", old, value)
	}
	return ""
}

// outline is the part of a plan whose figures wait for reports.
func (p *planner) outline(hosts []*host) []string {
	var pairs []string
	for _, name := range format.CapacityNames(p.names) {
		pairs = append(pairs, name+"=...")
	}
	lines := []string{
		"wait for reports from " + listHosts(hosts) + "; then, for each that has GPUs:",
		"  define gpu.<model>, gpu_mig.<profile> and the gpu.N.* complexes that it reports",
		"  set its complex_values " + strings.Join(pairs, ","),
	}
	hooks := p.admission(having(hosts, p.record.assigns))
	for _, a := range hooks.addresses() {
		if line := fmt.Sprintf("  set its %s %s", a.Key, hooks[a]); a.Key != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
			if a.Key == shepherdKey {
				lines = slices.Insert(lines, len(lines)-1, "  write the launcher "+hooks[a])
			}
		}
	}
	return lines
}

// misfits names the cards that are probably not meant for jobs.
func (p *planner) misfits(hosts []*host) (notes []string) {
	exclude := slices.Clone(p.exclude)
	for _, h := range hosts {
		for item := range strings.SplitSeq(h.load.Get(format.MisfitsName), ";") {
			if uuid, why, found := strings.Cut(item, ":"); found {
				notes, exclude = append(notes, h.name+": "+why), append(exclude, uuid)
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
