package loadvalue

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
)

// Complex is what Grid Engine must be told of a load value.
type Complex struct {
	Name, Type, Relop string
	Consumable        bool
	// Always marks a value that is in every report, and Legacy one that only old job scripts use.
	Always, Legacy bool
}

// Descriptions are the values that say what kind of card or driver a host has, as a site may do by hand.
var Descriptions = []string{"gpu_model", "gpu_mem", "gpu_mem_free", "gpu_cc", "gpu_tflops", "gpu_mem_bw", "gpu_score", CUDAName, "gpu_driver"}

// MayOmit reports whether a host can leave the value to the site. gpusensor's own commands need the others.
func (c Complex) MayOmit() bool {
	return c.Consumable || slices.Contains(Descriptions, c.Name) || c.Legacy && General(c.Name) == c.Name
}

// Columns returns the definition in the eight columns of qconf -sc. The name is its own shortcut.
func (c Complex) Columns() []string {
	requestable, consumable, fallback := "YES", "NO", "0"
	switch {
	case c.Name == DrainName, c.Name == LockName, c.Name == KeepName, Internal(c.Name):
		requestable = "NO"
	case c.Name == PerSlotName:
		consumable = "YES"
	case c.Consumable:
		consumable = "JOB"
	}
	if strings.HasSuffix(c.Type, "STRING") {
		fallback = "NONE"
	}
	return []string{c.Name, c.Name, c.Type, c.Relop, requestable, consumable, fallback, "0"}
}

func (v value) complex(name string) Complex {
	isOwn := v.always || v.internal() || slices.ContainsFunc(values, func(own value) bool { return own.name == v.name })
	return Complex{name, v.kind, v.relop, v.consumable, v.always, !isOwn}
}

// Complexes returns the definitions for a cell with these models, whose largest host has so many cards.
func Complexes(o Options, cards int, models []string) []Complex {
	var complexes []Complex
	table := o.table()
	for _, v := range table {
		switch {
		case v.name == modelName:
			for _, model := range models {
				complexes = append(complexes, v.complex(family(v.name)+model))
			}
		case v.card == nil && v.counts == nil:
			complexes = append(complexes, v.complex(v.name))
		}
	}
	for i := range cards {
		for _, v := range table {
			if v.card != nil {
				complexes = append(complexes, v.complex(strings.Replace(v.name, "N", strconv.Itoa(i), 1)))
			}
		}
	}
	return complexes
}

var (
	cardIndex   = regexp.MustCompile(`\.[0-9]+\.`)
	modelForm   = regexp.MustCompile(`^gpu\.[a-z0-9_]+$`)
	profileForm = regexp.MustCompile(`^gpu_mig\.[a-z0-9._-]+$`)
	byName      = sync.OnceValue(func() map[string]value {
		index := map[string]value{}
		for _, v := range (Options{Consumable: countName, PerDevice: true, Legacy: LegacySets()}).table() {
			index[v.name] = v
		}
		return index
	})
)

// General returns a name with N in place of a card's index.
func General(name string) string { return cardIndex.ReplaceAllString(name, ".N.") }

// Lookup returns the definition for any name that a sensor with this consumable might report.
func Lookup(name, consumable string) (Complex, bool) {
	v, ok := byName()[General(name)]
	switch {
	case name == consumable:
		v, ok = byName()[countName], true
	case name == countName:
		ok = false
	case !ok && modelForm.MatchString(name):
		v, ok = byName()[modelName], true
	case profileForm.MatchString(name):
		v, ok = byName()[profileName], true
	case strings.HasPrefix(name, family(bookProfileName)):
		v, ok = byName()[bookProfileName], true
	}
	return v.complex(name), ok
}

// ModelIn returns the model that a name of the form gpu.<model> counts.
func ModelIn(name string) (string, bool) {
	_, other := byName()[name]
	return strings.TrimPrefix(name, "gpu."), !other && modelForm.MatchString(name)
}

// SurelyModel reports whether a name of that form has a digit. One without, such as gpu.license, is the site's own unless a card has that model.
func SurelyModel(name string) bool {
	model, is := ModelIn(name)
	return is && strings.ContainsAny(model, "0123456789")
}

// ProfileIn returns the MIG profile that a name of the form gpu_mig.<profile> counts.
func ProfileIn(name string) (string, bool) {
	return strings.TrimPrefix(name, family(profileName)), profileForm.MatchString(name)
}

// ProfileComplex returns the definition that counts a MIG profile.
func ProfileComplex(profile string) Complex {
	return byName()[profileName].complex(family(profileName) + profile)
}

// Reserved reports whether a name already stands for something other than a count of cards.
func Reserved(name string) bool {
	c, ok := Lookup(name, "")
	return ok && name != PerSlotName && (!c.Consumable || !c.Legacy)
}

// WriteComplexes prints definitions as qconf -sc does.
func WriteComplexes(w io.Writer, complexes []Complex) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "#name\tshortcut\ttype\trelop\trequestable\tconsumable\tdefault\turgency")
	for _, c := range complexes {
		fmt.Fprintln(table, strings.Join(c.Columns(), "\t"))
	}
	return table.Flush()
}
