package sge

import (
	"fmt"
	"slices"
	"strings"
)

// QuotaSet is a resource quota set as qconf prints it. Of its rules, only the first that matches a job counts.
type QuotaSet struct {
	Name    string
	Enabled bool
	Rules   []Rule
}

// Rule is one limit line of a set.
type Rule struct {
	Name    string // its own, or else empty
	Filters Object // users, projects, pes, queues and hosts, each with its list as it is written
	Limits  Object
}

// QuotaSets returns the cell's, with setup's own among them.
func (c *Cell) QuotaSets() (string, error) {
	out, _, err := c.show(func(stored *Copy) string { return stored.Quotas }, "-srqs")
	if err != nil && strings.Contains(err.Error(), "No resource quota set found") {
		return "", nil
	}
	return out, err
}

// ParseQuotaSets reads the output of qconf -srqs.
func ParseQuotaSets(text string) (sets []QuotaSet) {
	for _, o := range ParseObjects(text, "name") {
		set := QuotaSet{Name: o.Get("name"), Enabled: !slices.Contains([]string{"false", "0"}, strings.ToLower(o.Get("enabled")))}
		for _, line := range o {
			if line.Name == "limit" {
				set.Rules = append(set.Rules, parseRule(line.Value))
			}
		}
		sets = append(sets, set)
	}
	return sets
}

func parseRule(text string) (r Rule) {
	words := strings.Fields(strings.ReplaceAll(text, ", ", ","))
	for ; len(words) >= 2; words = words[2:] {
		switch words[0] {
		case "name":
			r.Name = words[1]
		case "to":
			r.Limits = ParseList(strings.Join(words[1:], ""), ",")
			return r
		default:
			r.Filters = append(r.Filters, Attribute{words[0], words[1]})
		}
	}
	return r
}

// String returns the rule's line.
func (r Rule) String() string {
	words := []string{"limit"}
	if r.Name != "" {
		words = append(words, "name", r.Name)
	}
	for _, f := range r.Filters {
		words = append(words, f.Name, f.Value)
	}
	return strings.Join(append(words, "to", r.Limits.List()), " ") + "\n"
}

// Limits reports whether some rule of the set limits a complex.
func (s QuotaSet) Limits(name string) bool {
	return slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Limits.Get(name) != "" })
}

// String returns the set as qconf reads it.
func (s QuotaSet) String() string {
	return fmt.Sprintf("{\nname %s\nenabled %t\n%s}\n", s.Name, s.Enabled, s.Lines())
}

// Lines returns the set's rules.
func (s QuotaSet) Lines() (text string) {
	for _, r := range s.Rules {
		text += r.String()
	}
	return text
}
