package cluster

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

const (
	// Silent is the status of a host, and the state of its cards, when its last word cannot be trusted.
	Silent = "silent"
	// blocked is the state of a free card that the scheduler would not hand out.
	blocked = "blocked"
	unknown = "unknown"
	free    = string(sensor.Free)
)

// Card is one card of one host. A host that reports no per-card values gives only models.
type Card struct {
	Host      string   `json:"host"`
	Status    string   `json:"host_status"`
	Index     *int     `json:"index,omitempty"`
	Model     string   `json:"model,omitempty"`
	UUID      string   `json:"uuid,omitempty"`
	State     string   `json:"state,omitempty"`
	Reason    string   `json:"reason,omitempty"`
	Util      *float64 `json:"util_percent,omitempty"`
	FreeBytes *uint64  `json:"memory_free_bytes,omitempty"`
	Jobs      []string `json:"jobs,omitempty"`
	Users     []string `json:"users,omitempty"`
	// IdleSeconds is set once all of the jobs have been idle for idle_after.
	IdleSeconds *int             `json:"idle_seconds,omitempty"`
	RoomBytes   *uint64          `json:"room_bytes,omitempty"` // for a new share
	MIG         []format.Profile `json:"mig,omitempty"`
}

// Host is what qmaster knows of one.
type Host struct {
	gridengine.HostStatus
	Status   string
	Cards    []Card        // as the sensor judges them
	Hardware []sensor.Card // as format.ParseCards gives them
}

// Read parses the output of qhost -F -q -xml.
func Read(qhost string) (hosts []Host, err error) {
	statuses, err := gridengine.ParseHostStatus(qhost)
	for _, s := range statuses {
		if s.Name == "global" {
			continue
		}
		s.Name = format.Printable(s.Name)
		h := Host{HostStatus: s, Status: format.Printable(s.Values.Get("gpu_status")), Hardware: format.ParseCards(s.Values.Get(format.CardsName))}
		if s.Unheard || h.Status == "" {
			h.Status = Silent
		}
		h.readCards()
		hosts = append(hosts, h)
	}
	return hosts, err
}

// Number returns a value, if the host has it.
func (h *Host) Number(name string) (float64, bool) { return gridengine.ParseNumber(h.Values.Get(name)) }

func (h *Host) perCard() bool { return len(h.Cards) > 0 && h.Cards[0].Index != nil }

func (h *Host) readCards() {
	byIndex := map[int]*Card{}
	for _, v := range h.Values {
		rest, ours := strings.CutPrefix(v.Name, "gpu.")
		number, field, _ := strings.Cut(rest, ".")
		index, err := strconv.Atoi(number)
		if !ours || err != nil || field == "" {
			continue
		}
		if byIndex[index] == nil {
			byIndex[index] = &Card{Index: &index}
		}
		byIndex[index].set(field, format.Printable(v.Value))
	}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		h.Cards = append(h.Cards, *byIndex[index])
	}
	if len(h.Cards) == 0 {
		h.Cards = countedCards(h.Values)
	}
	for i := range h.Cards {
		c := &h.Cards[i]
		c.Host, c.Status = h.Name, h.Status
		if h.Status == Silent {
			*c = Card{Host: c.Host, Status: Silent, Index: c.Index, Model: c.Model, UUID: c.UUID, State: Silent}
		}
		if c.State == free { // qmaster may have leftovers that the sensor has yet to withdraw
			c.Reason, c.Jobs, c.Users, c.IdleSeconds = "", nil, nil, nil
		}
	}
}

func (c *Card) set(field, value string) {
	switch field {
	case "model":
		c.Model = value
	case "uuid":
		c.UUID = value
	case "state":
		c.State = value
	case "reason":
		c.Reason = value
	case "job":
		c.Jobs = strings.Split(value, "+")
	case "user":
		c.Users = strings.Split(value, "+")
	case "mig":
		c.MIG = format.ParseInstances(value)
	case "idle":
		if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 && seconds < 1e9 {
			c.IdleSeconds = new(int(seconds))
		}
	case "util":
		if util, err := strconv.ParseFloat(value, 64); err == nil && util >= 0 && util <= 100 {
			c.Util = &util
		}
	case "mem_free":
		c.FreeBytes = size(value)
	case "room":
		c.RoomBytes = size(value)
	}
}

func size(text string) *uint64 {
	bytes, err := config.ParseSize(text)
	if err != nil {
		return nil
	}
	return &bytes
}

// countedCards makes do with counts by model: the sensor's, or else those in complex_values.
func countedCards(values gridengine.Object) (cards []Card) {
	count := func(text string) int {
		n, _ := strconv.ParseFloat(text, 64)
		return min(max(int(n), 0), sensor.MaxCards)
	}
	total := count(values.Get("gpu_total"))
	if capacity := values.Get("gpu_capacity"); capacity != "" {
		values = gridengine.ParseCapacity(capacity)
	}
	for _, sure := range []bool{true, false} {
		for _, v := range values {
			if model, ok := format.ModelIn(v.Name); ok && format.SurelyModel(v.Name) == sure && (sure || len(cards)+count(v.Value) <= total) {
				cards = append(cards, slices.Repeat([]Card{{Model: model}}, count(v.Value))...)
			}
		}
	}
	return append(cards, make([]Card, max(0, total-len(cards)))...)
}
