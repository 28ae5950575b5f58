package sge

import (
	"slices"
	"strings"
)

// Resource is one of a job's hard requests. qmaster has turned a shortcut into the name.
type Resource struct {
	Name       string  `xml:"CE_name"`
	Text       string  `xml:"CE_stringval"`
	Number     float64 `xml:"CE_doubleval"`
	Consumable int     `xml:"CE_consumable"`
	Default    bool    `xml:"-"` // the job does not name it
	Scope      Scope   `xml:"-"`
	Settled    bool    `xml:"-"` // Number is what the scheduler has booked on this host
}

// The values of Consumable other than 0.
const (
	perSlot = 1 + iota
	perJob
	perHost
)

func (r Resource) String() string {
	switch {
	case r.Default:
		return r.Name + "=" + r.Text + " (the default)"
	case r.Scope != GlobalScope:
		return r.Name + "=" + r.Text + " (-scope " + r.Scope.String() + ")"
	}
	return r.Name + "=" + r.Text
}

// JoinRequests returns the argument of -l.
func JoinRequests(resources []Resource) string {
	items := make([]string, len(resources))
	for i, r := range resources {
		items[i] = r.String()
	}
	return strings.Join(items, ",")
}

// PerSlot reports whether the request counts once for each slot.
func (r Resource) PerSlot() bool { return r.Consumable == perSlot }

// OnEachHost reports whether a parallel job is debited on hosts that do not run its script.
func (r Resource) OnEachHost() bool {
	return r.Scope != MasterScope && (r.Consumable == perSlot || r.Consumable == perHost)
}

// Amount returns what the scheduler debits on a host where the job has so many slots. A remote host does not run its script.
func (r Resource) Amount(slots int, remote bool) float64 {
	switch {
	case r.PerSlot():
		return r.Number * float64(slots)
	case r.Consumable == perJob && remote:
		return 0
	}
	return r.Number
}

// Resource returns the request for so much of a complex, as qmaster would fill it in.
func (c Complexes) Resource(name, text string) Resource {
	r := Resource{Name: name, Text: text}
	r.Number, _ = ParseAmount(text)
	if columns := strings.Fields(c.Rows.Get(name)); len(columns) > 0 {
		r.Consumable = map[string]int{"YES": perSlot, "JOB": perJob, "HOST": perHost}[columns[ColumnConsumable]]
	}
	return r
}

// ParseAmount reads what a job asks for of a number. To the scheduler, true and a bare name are 1.
func ParseAmount(text string) (float64, bool) {
	switch strings.ToLower(text) {
	case "true":
		return 1, true
	case "false":
		return 0, true
	}
	return ParseNumber(text)
}

// Requests reads the argument of -l. A name may be a shortcut, and the last value for it counts.
func (c Complexes) Requests(list string) (resources []Resource) {
	var requests Object
	for item := range strings.SplitSeq(list, ",") {
		name, text, valued := strings.Cut(strings.TrimSpace(item), "=")
		if at := slices.IndexFunc(c.Rows, func(row Attribute) bool { return strings.Fields(row.Value)[ColumnShortcut] == name }); at >= 0 {
			name = c.Rows[at].Name
		}
		if !valued {
			text = "TRUE"
		}
		if name != "" {
			requests = requests.With(name, text)
		}
	}
	for _, r := range requests {
		resources = append(resources, c.Resource(r.Name, r.Value))
	}
	return resources
}

// Consumables leaves out the other complexes, which are most.
func (c Complexes) Consumables() Complexes {
	c.Rows = slices.DeleteFunc(slices.Clone(c.Rows), func(row Attribute) bool { return strings.Fields(row.Value)[ColumnConsumable] == "NO" })
	return c
}

// Defaults returns what the scheduler debits for a job that does not ask for it.
func (c Complexes) Defaults() (defaults []Resource) {
	for _, row := range c.Rows {
		if r := c.Resource(row.Name, strings.Fields(row.Value)[ColumnDefault]); r.Consumable != 0 && r.Number > 0 {
			r.Default = true
			defaults = append(defaults, r)
		}
	}
	return defaults
}

// WithDefaults adds the defaults of the consumables that a job does not name.
func (c Complexes) WithDefaults(resources []Resource) []Resource {
	resources = slices.Clone(resources)
	for _, d := range c.Defaults() {
		if !slices.ContainsFunc(resources, func(r Resource) bool { return r.Name == d.Name }) {
			resources = append(resources, d)
		}
	}
	return resources
}

// Column returns one of a complex's columns, or "" if the cell lacks it.
func (c Complexes) Column(name string, column int) string {
	if columns := strings.Fields(c.Rows.Get(name)); len(columns) > column {
		return columns[column]
	}
	return ""
}
