package loadvalue

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// CapacityName is the load value from which setup learns a host's complex_values.
const CapacityName = "gpu_capacity"

// The load values for Notes. Only gpusensor reads them, so they need no complex.
const (
	ShepherdsName = "gpu_shepherds"
	UnfencedName  = "gpu_unfenced"
	RecordsName   = "gpu_records"
	OrdersName    = "gpu_orders"
	BinaryName    = "gpu_binary"
	LoginName     = "gpu_login"
	SlowStartName = "gpu_slow_start"
)

// Replaced is the value of BinaryName once the sensor's binary is no longer the one on disk.
const Replaced = "replaced"

// None stands for an empty text. A value that is left out instead can stay in qmaster for good.
const None = "none"

// Text returns what a load value says, which for None is nothing.
func Text(value string) string {
	if value == None {
		return ""
	}
	return value
}

// Notes are what a running sensor tells setup, doctor and drain about itself.
type Notes struct {
	Shepherds []string // the launchers for shepherd_cmd that the host can run
	Unfenced  string   // why jobs are not fenced, though they should be
	Records   string   // whether job records reach records_dir, or why not
	Orders    []string // a receipt for each of the orders that the sensor follows
	Binary    string   // its version, or Replaced
	Login     string   // the login script that gives sessions their cards
}

// Options choose the names in a report.
type Options struct {
	Host       string
	Consumable string // the name of the card count; empty leaves it out
	PerDevice  bool
	Legacy     []string // of LegacySets
	Omit       []string // the names that the site keeps for itself on this host
	Notes      *Notes   // nil unless a scheduler has started the sensor
	// Classic is for a cell with classic spooling. Its qmaster stores load values as text, and loses its
	// hosts at a restart if one has an equals sign, so a colon stands in.
	Classic bool
}

// table returns the values that the options call for, under the names that they give.
func (o Options) table() []value {
	table := make([]value, 0, len(values))
	for _, v := range values {
		switch {
		case v.name == countName:
			v.name = o.Consumable
		case v.name == PerSlotName && (o.Consumable == "" || o.Consumable == PerSlotName):
			continue
		}
		if v.name != "" && (v.card == nil || o.PerDevice) {
			table = append(table, v)
		}
	}
	for _, set := range LegacySets() {
		if slices.Contains(o.Legacy, set) {
			for _, v := range legacy[set] {
				if v.name != o.Consumable {
					table = append(table, v)
				}
			}
		}
	}
	return append(table, bookValues...)
}

// Report renders one reply of the load-sensor protocol.
func Report(s *sensor.Snapshot, o Options) []byte {
	out := append(make([]byte, 0, 1024+512*len(s.Cards)), "begin\n"...)
	line := func(text string, name ...string) {
		if text == "" || len(text) > maxValueLength || slices.Contains(o.Omit, name[0]) {
			return
		}
		if o.Classic {
			text = strings.ReplaceAll(text, "=", ":")
		}
		out = append(append(out, o.Host...), ':')
		for _, part := range name {
			out = append(out, part...)
		}
		out = append(append(append(out, ':'), text...), '\n')
	}

	table, book := o.table(), alloc.NewBook(s)
	complete := o.Notes != nil && s.Status != sensor.NoGPU
	for _, v := range table {
		if !complete {
			v.unknown = ""
		}
		switch {
		case len(s.Cards) == 0 && v.internal() && !complete:
		case v.name == bookProfileName:
			for _, profile := range slices.Sorted(maps.Keys(s.Offer.ByProfile)) {
				line(strconv.Itoa(book.Instances[profile]), BookProfile(profile))
			}
		case v.book != nil:
			line(v.book(&book), v.name)
		case v.counts != nil:
			v.eachCount(&s.Offer, func(name, text string) { line(text, name) })
		case v.name == CapacityName:
			line(cmp.Or(capacity(s, table), v.unknown), v.name)
		case v.offer != nil:
			line(v.offer(&s.Offer), v.name)
		case v.host != nil:
			line(cmp.Or(v.host(s), v.unknown), v.name)
		}
	}
	if n := o.Notes; n != nil {
		line(cmp.Or(joinWithin(n.Shepherds, "+"), None), ShepherdsName)
		line(cmp.Or(sentence(n.Unfenced), None), UnfencedName)
		line(cmp.Or(sentence(n.Records), None), RecordsName)
		line(cmp.Or(joinWithin(n.Orders, "+"), None), OrdersName)
		line(cmp.Or(render.Word(n.Binary), None), BinaryName)
		line(cmp.Or(render.Word(n.Login), None), LoginName)
		line(strconv.Itoa(int(math.Ceil(s.SlowStart().Seconds()))), SlowStartName)
	}
	line(cmp.Or(misfits(s), None), MisfitsName)
	for i := range s.Cards {
		index := strconv.Itoa(s.Cards[i].Index)
		for _, v := range table {
			if v.card != nil {
				before, after, _ := strings.Cut(v.name, "N")
				line(v.card(&s.Cards[i]), before, index, after)
			}
		}
	}
	return append(out, "end\n"...)
}

// CapacityNames returns the names in gpu_capacity, with <model> and <profile> as they stand.
func CapacityNames(o Options) (names []string) {
	for _, v := range o.table() {
		if v.counts != nil || v.offer != nil || v.fixed != nil {
			names = append(names, v.name)
		}
	}
	return names
}

// capacity lets setup learn a host from one value that does not move with its load, and that
// follows the host's own settings.
func capacity(s *sensor.Snapshot, table []value) string {
	if s.Capacity == nil || len(s.Cards) == 0 {
		return ""
	}
	var pairs []string
	add := func(name, text string) {
		if text != "" {
			pairs = append(pairs, name+"="+text)
		}
	}
	for _, v := range table {
		switch {
		case v.counts != nil:
			v.eachCount(s.Capacity, add)
		case v.offer != nil:
			add(v.name, v.offer(s.Capacity))
		case v.fixed != nil:
			add(v.name, v.fixed(s))
		}
	}
	return joinWithin(pairs, ";")
}

// ParseCapacity returns the names and values in gpu_capacity, in either of its forms.
func ParseCapacity(text string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for pair := range strings.SplitSeq(strings.ReplaceAll(text, ":", "="), ";") {
			if name, value, ok := strings.Cut(strings.TrimSpace(pair), "="); ok && !yield(name, value) {
				return
			}
		}
	}
}

// Counts returns the offer's counts of cards and instances as name=value words.
func (o Options) Counts(offer *sensor.Offer) string {
	counts := cmp.Or(o.Consumable, "cards") + "=" + offerCount(offer)
	for _, v := range values {
		if v.counts != nil {
			v.eachCount(offer, func(name, text string) { counts += " " + name + "=" + text })
		}
	}
	return counts
}
