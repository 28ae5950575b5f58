package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
)

// A site's limit on its count of cards would not hold if jobs could ask for them under other names. These sets close those ways.
const (
	queuesSet    = sge.ClosingPrefix + "queues"
	globalSet    = sge.ClosingPrefix + "global"
	mirrorPrefix = sge.ClosingPrefix + "for_"
)

func closesWays(set string) bool { return strings.HasPrefix(set, sge.ClosingPrefix) }

// closing returns limits of 0 for the ways to a card that the site's own limits do not name.
func closing(ways []string, named sge.Object) (limits sge.Object) {
	for _, way := range ways {
		if named.Get(way) == "" {
			limits = append(limits, sge.Attribute{Name: way, Value: "0"})
		}
	}
	return limits
}

// closingSets goes by the cell as it will be with what is wanted.
func (p *Planner) closingSets(want Values) (sets []sge.QuotaSet) {
	var ways []string
	for _, row := range p.Site.complexesAfter(want).Consumables().Rows {
		if request.IsWay(row.Name, p.Names) {
			ways = append(ways, row.Name)
		}
	}
	slices.Sort(ways)
	if !slices.Contains(ways, p.Names.Consumable) {
		return nil
	}
	for _, set := range p.Site.quotas {
		if set.Enabled {
			sets = append(sets, sge.QuotaSet{Name: mirrorPrefix + set.Name, Enabled: true, Rules: p.mirror(set, ways)})
		}
	}
	sets = append(sets, sge.QuotaSet{Name: queuesSet, Enabled: true, Rules: p.queueRules(ways)})
	if limits := closing(ways, p.Site.global); p.Site.global.Get(p.Names.Consumable) != "" && len(limits) > 0 {
		sets = append(sets, sge.QuotaSet{Name: globalSet, Enabled: true, Rules: []sge.Rule{{Limits: limits}}})
	}
	return slices.DeleteFunc(sets, func(set sge.QuotaSet) bool { return len(set.Rules) == 0 })
}

// mirror has a rule for each of the site's, since only the first that matches a job counts.
func (p *Planner) mirror(set sge.QuotaSet, ways []string) (rules []sge.Rule) {
	needed := 0
	for i, r := range set.Rules {
		limits := closing(ways, r.Limits)
		if r.Limits.Get(p.Names.Consumable) != "" && len(limits) > 0 {
			needed = i + 1
		} else {
			limits = sge.Object{{Name: ways[len(ways)-1], Value: noLimit}}
		}
		rules = append(rules, sge.Rule{Name: r.Name, Filters: r.Filters, Limits: limits})
	}
	return rules[:needed]
}

// queueRules names no host for a queue that is the same on all, so that the rule covers new ones.
func (p *Planner) queueRules(ways []string) (rules []sge.Rule) {
	type alike struct{ queue, limits string }
	hosts, instances := map[alike][]string{}, map[string]int{}
	for _, h := range p.Site.Hosts {
		closed := p.closedQueues(h)
		for _, queue := range h.Queues {
			name, values := queue.Get("qname"), queueValues(queue)
			instances[name]++
			if limits := closing(ways, values); len(limits) > 0 && (values.Get(p.Names.Consumable) != "" || slices.Contains(closed, name)) {
				key := alike{name, limits.List()}
				hosts[key] = append(hosts[key], h.Name)
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(hosts), func(a, b alike) int { return strings.Compare(a.queue+" "+a.limits, b.queue+" "+b.limits) }) {
		r := sge.Rule{Filters: sge.Object{{Name: "queues", Value: key.queue}}, Limits: sge.ParseList(key.limits, ",")}
		if len(hosts[key]) == instances[key.queue] && r.Limits.Get(p.Names.Consumable) == "" {
			rules = append(rules, r)
			continue
		}
		for some := range slices.Chunk(hosts[key], hostsInRule) {
			rules = append(rules, sge.Rule{Filters: r.Filters.With("hosts", strings.Join(some, ",")), Limits: r.Limits})
		}
	}
	return rules
}

// WantClosed plans those sets.
func (p *Planner) WantClosed(want Values) {
	for a := range p.Site.Values {
		if a.Kind == KindQuota && closesWays(a.Key) {
			want[a] = ""
		}
	}
	for _, set := range p.closingSets(want) {
		want[quotaAt(set.Name)] = set.Lines()
	}
}

// describeClosed says which ways one of them closes, and how to open those.
func (p *Planner) describeClosed(name, lines string) (sentences []string) {
	count := p.Names.Consumable
	for i, r := range rulesIn(lines) {
		var ways []string
		for _, limit := range r.Limits {
			ways = append(ways, limit.Name)
		}
		closed, queue := strings.Join(ways, ", "), r.Filters.Get("queues")
		switch set, isMirror := strings.CutPrefix(name, mirrorPrefix); {
		case r.Limits[0].Value == noLimit:
		case isMirror:
			sentences = append(sentences, fmt.Sprintf("rule %d of your quota %s limits %s, so %s closes %s to the same jobs. "+
				"To open one, give it a limit in that rule (qconf -mrqs %[2]s), and run setup again", i+1, set, count, name, closed))
		case name == globalSet:
			sentences = append(sentences, fmt.Sprintf("the host global limits %s, so %s closes %s. "+
				"To open one, add it to those complex_values (qconf -me global), and run setup again", count, name, closed))
		case slices.Contains(ways, count):
			sentences = append(sentences, fmt.Sprintf("your queue %s has no %s where other queues have, so %s closes %s to it there. "+
				"To open one, add it to the queue's complex_values (qconf -mq %[1]s), and run setup again", queue, count, name, closed))
		default:
			sentences = append(sentences, fmt.Sprintf("your queue %s limits %s, so %s closes %s in it. "+
				"To open one, add it to the queue's complex_values (qconf -mq %[1]s), and run setup again", queue, count, name, closed))
		}
	}
	return sentences
}
