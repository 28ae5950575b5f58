package format

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"gpusensor/sensor"
)

const (
	capacityName = "gpu_capacity"
	// ShepherdsName is the load value that lists Options.Shepherds. It is for setup alone, and needs no complex.
	ShepherdsName = "gpu_shepherds"
	// UnfencedName is likewise the one for Options.Unfenced.
	UnfencedName = "gpu_unfenced"
	// RecordsName is likewise the one for Options.Records.
	RecordsName = "gpu_records"
	// OrdersName is the one for Options.Orders, which drain --host waits for.
	OrdersName = "gpu_orders"
)

// Options choose the names in a report.
type Options struct {
	Host       string
	Consumable string // the name of the card count; empty leaves it out
	PerDevice  bool
	Legacy     []string // of LegacySets
	Shepherds  []string // the launchers for shepherd_cmd that the host can run
	Unfenced   string   // why jobs are not fenced, though they should be
	Records    string   // whether job records reach records_dir, or why not
	Orders     []string // a receipt for each of the orders that the sensor follows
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
	return table
}

// Report renders one reply of the load-sensor protocol.
func Report(s *sensor.Snapshot, o Options) []byte {
	out := append(make([]byte, 0, 1024+512*len(s.Cards)), "begin\n"...)
	line := func(text string, name ...string) {
		if text == "" || len(text) > maxValueLength {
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

	table := o.table()
	for _, v := range table {
		switch {
		case v.counts != nil:
			v.eachCount(&s.Offer, func(name, text string) { line(text, name) })
		case v.name == capacityName:
			line(capacity(s, table), v.name)
		case v.offer != nil:
			line(v.offer(&s.Offer), v.name)
		case v.host != nil:
			line(v.host(s), v.name)
		}
	}
	line(joinWithin(o.Shepherds, "+"), ShepherdsName)
	line(sentence(o.Unfenced), UnfencedName)
	line(sentence(o.Records), RecordsName)
	line(joinWithin(o.Orders, "+"), OrdersName)
	line(misfits(s), MisfitsName)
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

// Has reports whether a report has a value of that name.
func (o Options) Has(report []byte, name string) bool {
	return bytes.Contains(report, []byte("\n"+o.Host+":"+name+":"))
}

// Add returns a copy of a report with one more value. The text is made safe and cut to fit, and an empty one adds nothing.
func (o Options) Add(report []byte, name, text string) []byte {
	if text = sentence(text); text == "" {
		return report
	}
	return slices.Concat(bytes.TrimSuffix(report, []byte("end\n")), []byte(o.Host+":"+name+":"+text+"\nend\n"))
}

// CapacityNames returns the names in gpu_capacity, with <model> and <profile> as they stand.
func CapacityNames(o Options) (names []string) {
	for _, v := range o.table() {
		if v.counts != nil || v.offer != nil || v.ceiling != nil {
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
		case v.ceiling != nil:
			add(v.name, v.ceiling(s))
		}
	}
	return joinWithin(pairs, ";")
}
