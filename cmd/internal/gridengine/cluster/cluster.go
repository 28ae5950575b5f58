// Package cluster lists every GPU in a cell from one call of qhost.
package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
	"gpusensor/sensor"
)

// silent is the status of a host, and the state of its cards, when its last word cannot be trusted.
const silent = "silent"

// Card is one card of one host. A host that reports no per-card values gives only models.
type Card struct {
	Host      string   `json:"host"`
	Status    string   `json:"host_status"`
	Index     *int     `json:"index,omitempty"`
	Model     string   `json:"model,omitempty"`
	UUID      string   `json:"uuid,omitempty"`
	State     string   `json:"state,omitempty"`
	Util      *float64 `json:"util_percent,omitempty"`
	FreeBytes *uint64  `json:"memory_free_bytes,omitempty"`
	Jobs      []string `json:"jobs,omitempty"`
	Users     []string `json:"users,omitempty"`
	// IdleSeconds is set once all of the jobs have been idle for idle_after.
	IdleSeconds *int `json:"idle_seconds,omitempty"`
}

// Total counts the cards of one model.
type Total struct {
	Model   string         `json:"model,omitempty"`
	Cards   int            `json:"cards"`
	ByState map[string]int `json:"cards_by_state"`
}

// Inventory is the cell's cards.
type Inventory struct {
	Version int     `json:"version"`
	Cards   []Card  `json:"gpus"`
	Totals  []Total `json:"totals"`
	// Unnamed lists the hosts that have idle cards, but report no per-card values that would say which.
	Unnamed []string `json:"other_hosts_with_idle_gpus,omitempty"`
}

// Filter chooses cards. Its zero value keeps all.
type Filter struct {
	Model string
	Idle  bool
}

// Parse reads the output of qhost -F -q -xml.
func Parse(qhost string, only Filter) (Inventory, error) {
	inv := Inventory{Version: 1, Cards: []Card{}, Totals: []Total{}}
	hosts, err := gridengine.ParseHostStatus(qhost, "gpu")
	totals := map[string]*Total{}
	wanted := []string{strings.ToLower(only.Model), sensor.ModelOf(only.Model)}
	for _, h := range hosts {
		cards := cardsOf(h)
		if idle, _ := gridengine.ParseNumber(h.Values.Get("gpu_idle")); only.Idle && idle > 0 && len(cards) > 0 && cards[0].Index == nil && !h.Unheard {
			inv.Unnamed = append(inv.Unnamed, cards[0].Host)
		}
		for _, c := range cards {
			if only.Model != "" && (c.Model == "" || !slices.Contains(wanted, c.Model)) || only.Idle && c.IdleSeconds == nil {
				continue
			}
			if totals[c.Model] == nil {
				totals[c.Model] = &Total{Model: c.Model, ByState: map[string]int{}}
			}
			totals[c.Model].Cards++
			totals[c.Model].ByState[cmp.Or(c.State, "unknown")]++
			inv.Cards = append(inv.Cards, c)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		inv.Totals = append(inv.Totals, *totals[name])
	}
	return inv, err
}

func cardsOf(h gridengine.HostStatus) (cards []Card) {
	if h.Name == "global" {
		return nil
	}
	byIndex := map[int]*Card{}
	for _, v := range h.Values {
		number, field, _ := strings.Cut(strings.TrimPrefix(v.Name, "gpu."), ".")
		index, err := strconv.Atoi(number)
		if err != nil {
			continue
		}
		if byIndex[index] == nil {
			byIndex[index] = &Card{Index: &index}
		}
		byIndex[index].set(field, format.Printable(v.Value))
	}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		cards = append(cards, *byIndex[index])
	}
	if len(cards) == 0 {
		cards = countedCards(h.Values)
	}

	status := format.Printable(h.Values.Get("gpu_status"))
	for i := range cards {
		c := &cards[i]
		if c.Host, c.Status = format.Printable(h.Name), status; h.Unheard || status == "" {
			*c = Card{Host: c.Host, Status: silent, Index: c.Index, Model: c.Model, UUID: c.UUID, State: silent}
		}
	}
	return cards
}

func (c *Card) set(field, value string) {
	switch field {
	case "model":
		c.Model = value
	case "uuid":
		c.UUID = value
	case "state":
		c.State = value
	case "job":
		c.Jobs = strings.Split(value, "+")
	case "user":
		c.Users = strings.Split(value, "+")
	case "idle":
		if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 && seconds < 1e9 {
			c.IdleSeconds = new(int(seconds))
		}
	case "util":
		if util, err := strconv.ParseFloat(value, 64); err == nil && util >= 0 && util <= 100 {
			c.Util = &util
		}
	case "mem_free":
		if size, err := config.ParseSize(value); err == nil {
			c.FreeBytes = &size
		}
	}
}

// countedCards makes do with counts by model: the sensor's, or else those in complex_values.
func countedCards(values gridengine.Object) (cards []Card) {
	count := func(text string) int {
		n, _ := strconv.ParseFloat(text, 64)
		return min(max(int(n), 0), sensor.MaxCards)
	}
	total := count(values.Get("gpu_total"))
	if capacity := values.Get("gpu_capacity"); capacity != "" {
		values = gridengine.ParseList(capacity, ";")
	}
	for _, v := range values {
		if model, ok := format.ModelIn(v.Name); ok {
			cards = append(cards, slices.Repeat([]Card{{Model: model}}, count(v.Value))...)
		}
	}
	return append(cards, make([]Card, max(0, total-len(cards)))...)
}
