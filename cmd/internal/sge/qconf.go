package sge

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Attribute is a line of a qconf object, or an item of a name=value list.
type Attribute struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Object is a host, a queue or a configuration, or a name=value list, in its own order.
type Object []Attribute

// Get returns a value, or "" if there is none.
func (o Object) Get(name string) string {
	if i := slices.IndexFunc(o, func(a Attribute) bool { return a.Name == name }); i >= 0 {
		return o[i].Value
	}
	return ""
}

// With returns a copy in which name has the value, or is gone if that is "".
func (o Object) With(name, value string) Object {
	o = slices.Clone(o)
	switch i := slices.IndexFunc(o, func(a Attribute) bool { return a.Name == name }); {
	case i >= 0 && value == "":
		return slices.Delete(o, i, i+1)
	case i >= 0:
		o[i].Value = value
	case value != "":
		return append(o, Attribute{name, value})
	}
	return o
}

// String returns the object as qconf reads it from a file.
func (o Object) String() string {
	var text strings.Builder
	for _, a := range o {
		text.WriteString(a.Name + " " + a.Value + "\n")
	}
	return text.String()
}

// IsNone reports whether a value is missing or is Grid Engine's word for that.
func IsNone(value string) bool { return value == "" || strings.EqualFold(value, "none") }

var (
	continuation = regexp.MustCompile(`[ \t]*\\\n[ \t]*`)
	confHeading  = regexp.MustCompile(`(?m)^#?(\S+):[ \t]*$`)
	hostOverride = regexp.MustCompile(`\[([^=\]]+)=([^\]]*)\]`)
)

// ParseObject reads "name value" lines.
func ParseObject(text string) (o Object) {
	for line := range strings.Lines(continuation.ReplaceAllString(text, " ")) {
		line = strings.TrimSpace(line)
		if end := strings.IndexAny(line, " \t"); end > 0 && line[0] != '#' {
			o = append(o, Attribute{line[:end], strings.TrimSpace(line[end:])})
		}
	}
	return o
}

// ParseObjects reads a run of objects, each of which begins with the attribute first.
func ParseObjects(text, first string) (objects []Object) {
	for _, a := range ParseObject(text) {
		if a.Name == first {
			objects = append(objects, nil)
		}
		if n := len(objects) - 1; n >= 0 {
			objects[n] = append(objects[n], a)
		}
	}
	return objects
}

// ParseConfigurations reads the output of qconf -sconf, by host name or "global".
func ParseConfigurations(text string) map[string]Object {
	configurations := map[string]Object{}
	bodies := confHeading.Split(text, -1)
	for i, heading := range confHeading.FindAllStringSubmatch(text, -1) {
		if i+1 < len(bodies) {
			configurations[heading[1]] = ParseObject(bodies[i+1])
		}
	}
	return configurations
}

// ParseList reads name=value items between separators. A piece with no = is the rest of
// another sensor's value, and is dropped.
func ParseList(text, separator string) (list Object) {
	for item := range strings.SplitSeq(text, separator) {
		if name, value, ok := strings.Cut(strings.TrimSpace(item), "="); ok {
			list = append(list, Attribute{name, value})
		}
	}
	return list
}

// listItem keeps the commas within an RSMAP's brackets.
var listItem = regexp.MustCompile(`(?:[^,(]|\([^)]*\)?)+`)

// ParseComplexValues reads the attribute of that name.
func ParseComplexValues(text string) (list Object) {
	for _, item := range listItem.FindAllString(text, -1) {
		if name, value, ok := strings.Cut(strings.TrimSpace(item), "="); ok {
			list = append(list, Attribute{name, value})
		}
	}
	return list
}

// List returns the object as qconf takes a name=value list.
func (o Object) List() string {
	items := make([]string, len(o))
	for i, a := range o {
		items[i] = a.Name + "=" + a.Value
	}
	return cmp.Or(strings.Join(items, ","), "NONE")
}

// ParseOverrides reads the [host=value] parts of a cluster queue's attribute.
func ParseOverrides(value string) (overrides Object) {
	for _, match := range hostOverride.FindAllStringSubmatch(value, -1) {
		overrides = append(overrides, Attribute{match[1], match[2]})
	}
	return overrides
}

// The columns of a complex that every fork has, in their order.
const (
	ColumnName = iota
	ColumnShortcut
	ColumnType
	ColumnRelop
	ColumnRequestable
	ColumnConsumable
	ColumnDefault
	ColumnUrgency
	commonColumns
)

// Complexes is the output of qconf -sc.
type Complexes struct {
	Header  []string // column names; some forks have more than eight
	Rows    Object   // whole lines by name, with single blanks
	Partial bool     // it is from the Copy
}

// ParseComplexes keeps every column, whether or not it knows its meaning.
func ParseComplexes(text string) (c Complexes, err error) {
	for line := range strings.Lines(text) {
		switch columns := strings.Fields(line); {
		case len(columns) == 0:
		case columns[0] == "#name":
			c.Header = columns
		case columns[0][0] == '#':
		case len(columns) < commonColumns:
			return c, errors.New("qconf -sc printed a line with too few columns: " + strings.Join(columns, " "))
		default:
			c.Rows = append(c.Rows, Attribute{columns[0], strings.Join(columns, " ")})
		}
	}
	if len(c.Header) < commonColumns || len(c.Rows) == 0 {
		return c, errors.New("qconf -sc printed no list of complexes")
	}
	return c, nil
}

// Complete fills up the eight common columns with the values that leave a fork's further ones without effect.
func (c Complexes) Complete(columns []string) string {
	for _, name := range c.Header[commonColumns:] {
		switch name {
		case "affinity":
			columns = append(columns, "0.000000")
		case "do_report":
			columns = append(columns, "YES")
		default: // aapre, is_static
			columns = append(columns, "NO")
		}
	}
	return strings.Join(columns, " ")
}

// String returns the list as qconf -Mc reads it.
func (c Complexes) String() string {
	lines := []string{strings.Join(c.Header, " ")}
	for _, row := range c.Rows {
		lines = append(lines, row.Value)
	}
	return strings.Join(lines, "\n") + "\n"
}
