package why

import (
	"cmp"
	"fmt"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/sge"
)

// bar is a limit of the site's that is lower than a request, and so stops the job even in an empty cell.
type bar struct {
	reason string
	name   string  // of the consumable
	most   float64 // that it allows; 0 if that is not known
}

// answer is unknown where this host may not ask who is in a group.
type answer int

const (
	no answer = iota
	unknown
	yes
)

// removeBarred takes out the queues in which the job could never run. If none is left, it returns the most generous of the limits.
// blamed names the rules that the scheduler has held against the job.
func (c *Cell) removeBarred(job sge.Job, a ask, queues map[*host][]sge.Queue, blamed []string) (last *bar, err error) {
	fitting, left := []string(nil), 0
	for _, h := range c.hosts {
		queues[h] = slices.DeleteFunc(queues[h], func(q sge.Queue) bool {
			b := cmp.Or(c.forcedBar(a, h, q), c.quotaBar(job, a, h, q.Name, blamed))
			if short := c.shortInQueue(a, q); b == nil && short != nil {
				if fitting == nil && err == nil {
					fitting, err = c.selectWith(job, h, func(r sge.Resource) bool { return r.Consumable != 0 })
				}
				if !slices.Contains(fitting, q.Name+"@"+h.Name) {
					b = &bar{reason: fmt.Sprintf("no queue that it may use has that much %s, such as %s on %s", short.Name, q.Name, h.Name), name: short.Name}
				}
			}
			if b != nil && (last == nil || b.most > last.most) {
				last = b
			}
			return b != nil
		})
		left += len(queues[h])
	}
	if left > 0 {
		return nil, err
	}
	return last, err
}

// Closed reports whether the site's limits rule out a request everywhere, though there are cards for it.
func (c *Cell) Closed(job sge.Job) bool {
	v, err := c.Judge(job)
	if err != nil || len(v.able) == 0 {
		return false
	}
	queues, err := c.queuesFor(job, v.ask, v.able)
	b, _ := c.removeBarred(job, v.ask, queues, nil)
	return err == nil && b != nil
}

func (c *Cell) forcedBar(a ask, h *host, q sge.Queue) *bar {
	name := c.names.Consumable
	if c.Complexes.Column(name, sge.ColumnRequestable) != "FORCED" || slices.ContainsFunc(a.Resources, func(r sge.Resource) bool { return r.Name == name }) ||
		h.Values.Get(name) == "" && (q.Values.Get(name) == "" || slices.Contains(h.policy.Closed, q.Name)) {
		return nil
	}
	return &bar{reason: name + " is FORCED, so a job must ask for that"}
}

// shortInQueue returns a request for more than a queue has left of its own, or nil.
func (c *Cell) shortInQueue(a ask, q sge.Queue) *sge.Resource {
	slots := c.placements(a)[0].Slots
	for _, r := range sge.OnHost(a.Resources, slots, false) {
		if r.Consumable != 0 && r.Amount(slots, false) > q.Left(r.Name) {
			return &r
		}
	}
	return nil
}

// SiteQuotas returns the sets that are in force, but for those that keep the book.
func (c *Cell) SiteQuotas() []sge.QuotaSet {
	if c.quotaSets == nil {
		text, _ := c.scheduler.QuotaSets() // the scheduler's own word remains
		c.quotaSets = new(slices.DeleteFunc(sge.ParseQuotaSets(text), func(set sge.QuotaSet) bool { return !set.Enabled || sge.KeepsBook(set.Name) }))
	}
	return *c.quotaSets
}

func (c *Cell) quotaBar(job sge.Job, a ask, h *host, queue string, blamed []string) *bar {
	if job.Reservation != "" {
		return nil // it passes the quotas by
	}
	for _, set := range c.SiteQuotas() {
		name, rule := c.ruleFor(set, job, h.Name, queue, blamed)
		slots := a.Slots
		if rule.Filters.Get("hosts")+rule.Filters.Get("queues") != "" {
			slots = c.placements(a)[0].Slots
		}
		for _, r := range a.Resources {
			most, fixed := sge.ParseNumber(rule.Limits.Get(r.Name))
			switch {
			case !fixed, r.Consumable == 0, r.Scope != sge.GlobalScope, r.Amount(slots, false) <= most:
			case sge.IsOwnQuota(name) && r.Name == c.names.Consumable:
				return &bar{reason: fmt.Sprintf("no queue that it may use has that much %s, such as %s on %s", r.Name, queue, h.Name), name: r.Name}
			case sge.IsOwnQuota(name):
				return &bar{reason: fmt.Sprintf("the site limits %s, so the quota %s closes %s", c.names.Consumable, name, r.Name), name: r.Name}
			default:
				return &bar{fmt.Sprintf("the quota %s allows %s=%s", name, r.Name, rule.Limits.Get(r.Name)), r.Name, most}
			}
		}
	}
	return nil
}

// ruleFor returns the rule of a set that is sure to count for a job, under the scheduler's name for it.
func (c *Cell) ruleFor(set sge.QuotaSet, job sge.Job, host, queue string, blamed []string) (string, sge.Rule) {
	sure := true
	for i, r := range set.Rules {
		name := set.Name + "/" + r.Name
		if r.Name == "" {
			name += strconv.Itoa(i + 1)
		}
		matches := yes
		for _, f := range r.Filters {
			value := map[string]string{"users": job.Owner, "projects": job.Project, "pes": job.PE, "queues": queue, "hosts": host}[f.Name]
			if f.Name == "projects" && job.Number == "" || f.Name == "pes" && strings.ContainsAny(value, "*?[") {
				matches = min(matches, unknown) // the user may have a default project
				continue
			}
			matches = min(matches, c.inList(f, value))
		}
		if matches == yes && sure || matches != no && slices.Contains(blamed, name) {
			return name, r
		}
		if sure = sure && matches == no; matches == yes {
			break
		}
	}
	return "", sge.Rule{}
}

// inList judges a filter such as {*,!@admins}.
func (c *Cell) inList(filter sge.Attribute, value string) answer {
	included, excluded, includes := no, no, false
	for item := range strings.SplitSeq(strings.Trim(filter.Value, "{}"), ",") {
		if pattern, excludes := strings.CutPrefix(item, "!"); excludes {
			excluded = max(excluded, c.matches(filter.Name, pattern, value))
		} else {
			included, includes = max(included, c.matches(filter.Name, pattern, value)), true
		}
	}
	if !includes {
		included = yes
	}
	return min(included, yes-excluded)
}

func (c *Cell) matches(kind, pattern, value string) answer {
	members := []string{pattern}
	if strings.HasPrefix(pattern, "@") {
		if members = c.members(kind, pattern); members == nil {
			return unknown
		}
	}
	if value != "" && slices.ContainsFunc(members, func(member string) bool {
		if group, isGroup := strings.CutPrefix(member, "@"); isGroup {
			return primaryGroup(value) == group
		}
		matched, _ := path.Match(member, value)
		return matched || kind == "hosts" && sge.SameHost(member, value)
	}) {
		return yes
	}
	return no
}

// InAccessList reports whether a user is in an @access list, and whether that can be read.
func (c *Cell) InAccessList(user, list string) (member, known bool) {
	is := c.matches("users", list, user)
	return is == yes, is != unknown
}

// members returns those of a host group or an access list, or nil if that cannot be read.
func (c *Cell) members(kind, group string) []string {
	args := []string{"-shgrp_resolved", group}
	if kind == "users" {
		args = []string{"-su", group[1:]}
	}
	out, err := c.once("qconf", args...)
	if err != nil {
		return nil
	}
	if kind == "users" {
		out = strings.ReplaceAll(sge.ParseObject(out).Get("entries"), ",", " ")
	}
	return append([]string{}, strings.Fields(out)...)
}

func primaryGroup(name string) string {
	account, err := user.Lookup(name)
	if err != nil {
		return ""
	}
	group, err := user.LookupGroupId(account.Gid)
	if err != nil {
		return ""
	}
	return group.Name
}

// within returns qsub's options for the request at the limit, if that can be met.
func (c *Cell) within(a ask, b bar) string {
	at := slices.IndexFunc(a.Resources, func(r sge.Resource) bool { return r.Name == b.name })
	if b.most == 0 || a.Resources[at].PerSlot() && a.Slots > 1 {
		return ""
	}
	a.Resources = slices.Clone(a.Resources)
	for i, r := range a.Resources {
		if i == at || c.modelOf(r) != "" {
			a.Resources[i] = c.lower(r, b.most)
		}
	}
	if c.invalid(a) != nil {
		return ""
	}
	return a.options()
}
