// Package cluster tells what GPUs a cell has, and which can be had, from one call of qhost.
package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpusensor/sensor"
)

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

func (only Filter) keeps(c Card) bool {
	ofModel := only.Model == "" || c.Model != "" && (c.Model == strings.ToLower(only.Model) || c.Model == sensor.ModelOf(only.Model))
	return ofModel && (!only.Idle || c.IdleSeconds != nil)
}

func (only Filter) apply(cards []Card) []Card {
	return slices.DeleteFunc(cards, func(c Card) bool { return !only.keeps(c) })
}

// List returns the hosts' cards.
func List(hosts []Host, only Filter) Inventory {
	inv := Inventory{Version: 1, Cards: []Card{}, Totals: []Total{}}
	totals := map[string]*Total{}
	for _, h := range hosts {
		if idle, _ := h.Number("gpu_idle"); only.Idle && idle > 0 && !h.PerCard() && !h.Unheard {
			inv.Unnamed = append(inv.Unnamed, h.Name)
		}
		for _, c := range h.listed(only) {
			if totals[c.Model] == nil {
				totals[c.Model] = &Total{Model: c.Model, ByState: map[string]int{}}
			}
			totals[c.Model].Cards++
			totals[c.Model].ByState[cmp.Or(c.State, unknown)]++
			inv.Cards = append(inv.Cards, c)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		inv.Totals = append(inv.Totals, *totals[name])
	}
	return inv
}
