package htcondor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gpusensor/sensor"
)

// entry is a device that the startd knows of.
type entry struct {
	id, uuid string
	shares   int // by which its memory is divided
	*device      // nil while it cannot be read
}

func (e entry) usable() bool { return e.device != nil && e.device.usable() }

// olderAttributes are given the prefix CUDA, as job files from before nested ads expect.
var olderAttributes = []string{
	"Capability", "ClockMhz", "ComputeUnits", "CoresPerCU", "DeviceName", "DriverVersion",
	"ECCEnabled", "FreeGlobalMemory", "GlobalMemoryMb", "MaxSupportedVersion",
}

// hostAd names every attribute every time, since the startd keeps the last value of one that is left out.
func hostAd(s *sensor.Snapshot, entries []entry, ready bool, trouble string) ad {
	var cards []string
	for _, e := range entries {
		card := ad{"State": text(string(sensor.Failed))}
		if !s.Driver.Down() && s.Driver.Status != sensor.OK {
			delete(card, "State")
		}
		if e.device != nil {
			card = ad{}
			card.set("State", text(string(e.state())))
			card.set("Utilization", fixed(e.card.Util, 1))
			card.set("FreeMemoryMb", freeMemory(*e.device))
		}
		cards = append(cards, string(card.nested(`Id="`+e.id+`"`)))
	}
	a := ad{
		readyAttribute:          boolean(ready),
		"GPUSensorStatus":       text(string(s.Status)),
		"GPUSensorReason":       cmp.Or(text(trouble), text(s.Reason), undefined),
		"GPUSensorFailed":       integer(new(s.Count(sensor.Failed))),
		"GPUSensorUtilization":  cmp.Or(fixed(s.Mean(func(c *sensor.Card) *float64 { return c.Util }), 1), undefined),
		"GPUSensorFreeMemoryMb": undefined,
		"GPUSensorDevices":      literal("{ " + strings.Join(cards, ", ") + " }"),
	}
	if free := s.Offer.FreeMemory; free != nil {
		a["GPUSensorFreeMemoryMb"] = mebibytes(uint64(*free))
	}
	maps.Copy(a, olderAd(s.Driver, entries))
	return a
}

func freeMemory(d device) literal {
	if m := d.usage().Memory; m != nil {
		return mebibytes(m.Free)
	}
	return ""
}

// olderAd claims only what holds for whichever of the devices a job may get.
func olderAd(driver sensor.Driver, entries []entry) ad {
	values := map[string][]literal{}
	var names, models []string
	for _, e := range entries {
		if !e.usable() {
			continue
		}
		p := e.properties(driver, true)
		if m := e.usage().Memory; m != nil {
			p["GlobalMemoryMb"], p["FreeGlobalMemory"] = share(m.Total, e.shares), mebibytes(min(m.Free, m.Total/uint64(e.shares)))
		}
		for _, name := range olderAttributes {
			values[name] = append(values[name], p[name])
		}
		names, models = append(names, strings.Trim(string(p["DeviceName"]), `"`)), append(models, e.card.Model)
	}

	a := ad{}
	for _, name := range olderAttributes {
		a["CUDA"+name] = undefined
		if all := values[name]; len(all) > 0 && !slices.Contains(all, "") && name != "DeviceName" {
			a["CUDA"+name] = slices.MinFunc(all, func(x, y literal) int {
				m, _ := strconv.ParseFloat(string(x), 64)
				n, _ := strconv.ParseFloat(string(y), 64)
				return cmp.Or(cmp.Compare(m, n), cmp.Compare(x, y)) // false is less than true
			})
		}
	}
	if len(slices.Compact(models)) == 1 {
		a.set("CUDADeviceName", text(sharedName(names)))
	}
	return a
}

// sharedName returns the whole words with which all names begin: "Tesla K10" for its G1 and G2.
func sharedName(names []string) string {
	first, last := slices.Min(names), slices.Max(names)
	if first == last {
		return first
	}
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	n := 0
	for n < len(first) && first[n] == last[n] {
		n++
	}
	shared := strings.ToValidUTF8(first[:n], "")
	// Tesla K40c and K40m share their model number, though not the word.
	if words := strings.TrimRightFunc(shared, inWord); sensor.ModelOf(words) == sensor.ModelOf(first) {
		shared = words
	}
	return strings.TrimRightFunc(shared, func(r rune) bool { return !inWord(r) })
}

// blocks returns one report. Where two blocks reach a slot, the later wins.
func blocks(host ad, driver sensor.Driver, entries []entry, urgent bool) string {
	var out strings.Builder
	write := func(tag, constraint string, a ad) {
		if constraint != "" {
			fmt.Fprintf(&out, "SlotMergeConstraint = %s\n", constraint)
		}
		for _, name := range a.names() {
			fmt.Fprintf(&out, "%s = %s\n", name, a[name])
		}
		fmt.Fprintf(&out, "- %s\n", tag)
	}
	if urgent {
		write("GPUSensor update:true", "", host)
	} else {
		write("GPUSensor", "", host)
	}

	for i, e := range entries {
		usage := ad{}
		if e.device != nil {
			if e.card.Util != nil {
				usage.set("UptimeGPUsSeconds", fixed(&e.card.BusySeconds, 6))
			}
			if m := e.usage().Memory; m != nil {
				usage.set("UptimeGPUsMemoryPeakUsage", integer(new((m.InUse()+mebibyte-1)/mebibyte)))
			}
		}
		write(fmt.Sprintf("GPUsSlot%d", i), fmt.Sprintf(`StringListMember("%s", AssignedGPUs) || StringListMember("%s", AssignedGPUs)`, e.id, e.uuid), usage)
		// A slot with just this device has its figures, rather than the least on the host.
		if len(entries) > 1 {
			write(fmt.Sprintf("GPUSensorOnly%d", i), fmt.Sprintf(`AssignedGPUs =?= "%s"`, e.id), olderAd(driver, entries[i:i+1]))
		}
	}
	return out.String()
}
