package cluster

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
	"gpusensor/format/loadvalue"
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
	IdleSeconds *int                `json:"idle_seconds,omitempty"`
	RoomBytes   *uint64             `json:"room_bytes,omitempty"` // for a new share
	MIG         []loadvalue.Profile `json:"mig,omitempty"`
}

// Host is what qmaster knows of one.
type Host struct {
	sge.HostStatus
	Status   string
	Cards    []Card        // as the sensor judges them
	Hardware []sensor.Card // as loadvalue.ParseCards gives them
	Reserved []Reserved    // from ReadLimits
}

// Read parses the output of qhost -F -q -xml.
func Read(qhost string) (hosts []Host, err error) {
	statuses, err := sge.ParseHostStatus(qhost)
	for _, s := range statuses {
		if s.Name == "global" {
			continue
		}
		s.Name = format.Printable(s.Name)
		h := Host{HostStatus: s, Status: format.Printable(s.Values.Get("gpu_status")), Hardware: loadvalue.ParseCards(s.Values.Get(loadvalue.CardsName))}
		if s.Unheard || h.Status == "" {
			h.Status = Silent
		}
		h.readCards()
		hosts = append(hosts, h)
	}
	return hosts, err
}

// Number returns a value, if the host has it.
func (h *Host) Number(name string) (float64, bool) { return sge.ParseNumber(h.Values.Get(name)) }

// Shares reports whether jobs may share some of the host's cards.
func (h *Host) Shares() bool {
	return slices.ContainsFunc(h.Hardware, func(c sensor.Card) bool { return c.Shareable })
}

// PerCard reports whether the host tells of each card.
func (h *Host) PerCard() bool { return len(h.Cards) > 0 && h.Cards[0].Index != nil }

func (h *Host) hardware(c Card) *sensor.Card {
	if at := slices.IndexFunc(h.Hardware, func(k sensor.Card) bool { return c.Index != nil && k.Index == *c.Index }); at >= 0 {
		return &h.Hardware[at]
	}
	return nil
}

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
		if value := loadvalue.Text(v.Value); value != "" {
			byIndex[index].set(field, format.Printable(value))
		}
	}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		h.Cards = append(h.Cards, *byIndex[index])
	}
	if len(h.Cards) == 0 {
		h.Cards = countedCards(h.Values)
	}
	for i := range h.Cards {
		c := &h.Cards[i]
		// What a card has ceased to report, as when MIG is turned off, can stay in qmaster.
		if known := h.hardware(*c); known != nil && known.Reported != nil {
			if !known.MIG {
				c.MIG = nil
			}
			if !known.Shareable {
				c.RoomBytes = nil
			}
		}
		c.Host, c.Status = h.Name, h.Status
		if h.Status == Silent {
			*c = Card{Host: c.Host, Status: Silent, Index: c.Index, Model: c.Model, UUID: c.UUID, State: Silent}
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
		c.MIG = loadvalue.ParseInstances(value)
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
func countedCards(values sge.Object) (cards []Card) {
	count := func(text string) int {
		n, _ := strconv.ParseFloat(text, 64)
		return min(max(int(n), 0), sensor.MaxCards)
	}
	total := count(values.Get("gpu_total"))
	if capacity := sge.Capacity(values); len(capacity) > 0 {
		values = capacity
	}
	for _, sure := range []bool{true, false} {
		for _, v := range values {
			if model, ok := loadvalue.ModelIn(v.Name); ok && loadvalue.SurelyModel(v.Name) == sure && (sure || len(cards)+count(v.Value) <= total) {
				cards = append(cards, slices.Repeat([]Card{{Model: model}}, count(v.Value))...)
			}
		}
	}
	return append(cards, make([]Card, max(0, total-len(cards)))...)
}
