package cluster

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format"
	"gpusensor/format/loadvalue"
)

// HostRow sums up the cards of one host.
type HostRow struct {
	Host      string              `json:"host"`
	Status    string              `json:"host_status"`
	Cards     int                 `json:"cards"`
	Free      int                 `json:"free"`
	ByModel   map[string]int      `json:"cards_by_model"`
	ByState   map[string]int      `json:"cards_by_state"`
	MIG       []loadvalue.Profile `json:"mig,omitempty"`
	RoomBytes *uint64             `json:"room_bytes,omitempty"` // the most on one card
	Users     []string            `json:"users,omitempty"`
	Reasons   []string            `json:"reasons,omitempty"`
}

// Hosts is the cell's hosts that have cards.
type Hosts struct {
	Version int       `json:"version"`
	Rows    []HostRow `json:"hosts"`
}

// ListHosts with onlyFree leaves out the hosts that have nothing to hand out.
func ListHosts(hosts []Host, only Filter, onlyFree bool) Hosts {
	list := Hosts{Version: 1, Rows: []HostRow{}}
	for _, h := range hosts {
		row, offers := HostRow{Host: h.Name, Status: h.Status, ByModel: map[string]int{}, ByState: map[string]int{}}, false
		for _, c := range h.listed(only) {
			row.count(c)
		}
		for _, c := range h.available(only) {
			row.offer(c)
			offers = offers || len(h.offers(c, 0)) > 0
		}
		if row.Cards > 0 && (offers || !onlyFree) {
			list.Rows = append(list.Rows, row)
		}
	}
	return list
}

func (r *HostRow) count(c Card) {
	r.Cards++
	r.ByModel[cmp.Or(c.Model, unknown)]++
	r.ByState[cmp.Or(c.State, unknown)]++
	r.Users = slices.Compact(slices.Sorted(slices.Values(append(r.Users, c.Users...))))
	if c.Reason != "" && !slices.Contains(r.Reasons, c.Reason) {
		r.Reasons = append(r.Reasons, c.Reason)
	}
}

func (r *HostRow) offer(c Card) {
	if c.State == free {
		r.Free++
	}
	if c.RoomBytes != nil && (r.RoomBytes == nil || *c.RoomBytes > *r.RoomBytes) {
		r.RoomBytes = c.RoomBytes
	}
	for _, p := range c.MIG {
		if at := slices.IndexFunc(r.MIG, func(old loadvalue.Profile) bool { return old.Name == p.Name }); at >= 0 {
			r.MIG[at].Free, r.MIG[at].Total = r.MIG[at].Free+p.Free, r.MIG[at].Total+p.Total
		} else {
			r.MIG = append(r.MIG, p)
		}
	}
}

// WriteTable prints a row for each host.
func (l Hosts) WriteTable(w io.Writer) error {
	var t format.Sheet
	t.Table([]string{"HOST", "STATUS", "CARDS", "FREE", "STATES", "USERS", "NOTES"},
		format.Fold("NOTES", ""), format.ShortHosts(), format.Fold("USERS", "used by "), format.Fold("STATES", ""), format.Fold("CARDS", ""))
	for _, r := range l.Rows {
		t.Row(r.Host, r.Status, Counts(r.ByModel), strconv.Itoa(r.Free), Counts(r.ByState), strings.Join(r.Users, ","), notes(r.MIG, r.RoomBytes, Some(r.Reasons, "; ")))
	}
	return t.Print(w)
}
