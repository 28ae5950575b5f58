package cluster

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// The kinds of Offer.
const (
	kindCard     = "card"
	kindInstance = "mig"
	kindShare    = "share"
)

// Offer is one kind of thing that a job could have now.
type Offer struct {
	Kind        string   `json:"kind"`
	Model       string   `json:"model,omitempty"`
	Profile     string   `json:"profile,omitempty"`
	MemoryBytes uint64   `json:"memory_bytes,omitempty"` // of one; for shares, the largest
	Free        int      `json:"free"`                   // for shares, the cards with room
	OnOneHost   int      `json:"most_on_one_host"`
	Hosts       []string `json:"hosts"`
	Request     string   `json:"request"` // for one, as the argument of qsub -l

	onLastHost int
}

// IsSlice reports whether it is less than a card.
func (o Offer) IsSlice() bool { return o.Kind != kindCard }

// Free is what can be had now.
type Free struct {
	Version int     `json:"version"`
	Offers  []Offer `json:"free"`
}

// ListFree sums up what the hosts would hand out.
func ListFree(hosts []Host, only Filter) Free {
	f := Free{Version: 1, Offers: []Offer{}}
	smallest := map[string]uint64{} // by model
	for _, h := range hosts {
		for _, c := range h.Hardware {
			if c.Memory != nil {
				smallest[c.Model] = min(cmp.Or(smallest[c.Model], soldSize(c)), soldSize(c))
			}
		}
	}
	for _, h := range hosts {
		for _, c := range only.apply(h.availableByModel()) {
			for _, o := range h.offers(c, smallest[c.Model]) {
				f.add(o, h.Name)
			}
		}
	}
	slices.SortFunc(f.Offers, func(a, b Offer) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.MemoryBytes, a.MemoryBytes), cmp.Compare(a.Model+a.Profile, b.Model+b.Profile))
	})
	return f
}

// soldSize returns a card's gpu_mem in GiB.
func soldSize(c sensor.Card) uint64 {
	return uint64(*cmp.Or(c.Figures().Memory, new(0.0))) / sensor.Gibibyte
}

// availableByModel judges each model apart, since a count that is short can be spent on any of them.
func (h *Host) availableByModel() (cards []Card) {
	all := h.available(Filter{})
	for i, c := range all {
		switch {
		case c.Model == "":
			cards = append(cards, c)
		case !slices.ContainsFunc(all[:i], func(earlier Card) bool { return earlier.Model == c.Model }):
			cards = append(cards, slices.DeleteFunc(h.available(Filter{Model: c.Model}), func(other Card) bool { return other.Model != c.Model })...)
		}
	}
	return cards
}

// offers returns what can be had of a card. smallest is the least soldSize of its model in the cell.
func (h *Host) offers(c Card, smallest uint64) (offers []Offer) {
	known := *cmp.Or(h.hardware(c), new(sensor.Card))
	if c.State == free {
		o := Offer{Kind: kindCard, Model: c.Model, Free: 1}
		var requests []string
		for _, name := range []string{h.consumable(), "gpu." + c.Model} {
			if h.Values.Get(name) != "" || name != "" && name == h.consumable() {
				requests = append(requests, name+"=1")
			}
		}
		if known.Memory != nil {
			o.MemoryBytes = known.Memory.Total
		}
		if soldSize(known) > smallest {
			requests = append(requests, fmt.Sprintf("gpu_mem=%dG", soldSize(known)))
		}
		o.Request = strings.Join(requests, ",")
		offers = append(offers, o)
	}
	sizes := loadvalue.Profiles(&known)
	for _, p := range c.MIG {
		o := Offer{Kind: kindInstance, Profile: p.Name, Free: p.Free, Request: loadvalue.ProfileComplex(p.Name).Name + "=1"}
		if at := slices.IndexFunc(sizes, func(k loadvalue.Profile) bool { return k.Name == p.Name }); at >= 0 {
			o.MemoryBytes = sizes[at].Bytes
		}
		offers = append(offers, o)
	}
	if room := *cmp.Or(c.RoomBytes, new(uint64)); room >= sensor.Gibibyte {
		offers = append(offers, Offer{Kind: kindShare, Model: c.Model, MemoryBytes: room, Free: 1, Request: fmt.Sprintf("%s=%dG", loadvalue.ShareName, room/sensor.Gibibyte)})
	}
	return slices.DeleteFunc(offers, func(o Offer) bool { return o.Free == 0 })
}

func (f *Free) add(o Offer, host string) {
	at := slices.IndexFunc(f.Offers, func(old Offer) bool {
		return old.Kind == o.Kind && old.Model == o.Model && (o.Kind == kindShare || old.Request == o.Request)
	})
	if at < 0 {
		at, f.Offers = len(f.Offers), append(f.Offers, Offer{Kind: o.Kind, Model: o.Model, Profile: o.Profile, MemoryBytes: o.MemoryBytes, Request: o.Request})
	}
	sum := &f.Offers[at]
	if o.Kind == kindShare && o.MemoryBytes > sum.MemoryBytes {
		sum.MemoryBytes, sum.Request = o.MemoryBytes, o.Request
	}
	if !slices.Contains(sum.Hosts, host) {
		sum.Hosts, sum.onLastHost = append(sum.Hosts, host), 0
	}
	sum.Free, sum.onLastHost = sum.Free+o.Free, sum.onLastHost+o.Free
	sum.OnOneHost = max(sum.OnOneHost, sum.onLastHost)
}

// WriteTable prints a row for each offer.
func (f Free) WriteTable(w io.Writer) error {
	if len(f.Offers) == 0 {
		_, err := fmt.Fprintln(w, "no GPU can be had now (gpusensor cluster says why)")
		return err
	}
	var t format.Sheet
	t.Table([]string{"WHAT", "MEMORY", "FREE", "MOST ON ONE HOST", "ASK FOR ONE WITH", "HOSTS"}, format.Drop("HOSTS"), format.Fold("ASK FOR ONE WITH", ""))
	for _, o := range f.Offers {
		what, memory := cmp.Or(o.Model, "card"), gibibytes(&o.MemoryBytes)
		switch {
		case o.Kind == kindInstance:
			what = "MIG " + o.Profile
		case o.Kind == kindShare:
			what, memory = "share of "+what, "up to "+memory
		case o.MemoryBytes == 0:
			memory = "-"
		}
		t.Row(what, memory, strconv.Itoa(o.Free), strconv.Itoa(o.OnOneHost), "qsub -l "+o.Request, Some(o.Hosts, ", "))
	}
	return t.Print(w)
}
