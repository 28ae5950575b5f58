package loadvalue

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

// CardsName is the load value from which ParseCards learns a host's hardware.
const CardsName = "gpu_cards"

const (
	modeWhole  = "whole"
	modeShared = "share"
	modeMIG    = "mig"
	// mostInstances is far above what any card has, and only bounds the work on a forged value.
	mostInstances = 64
)

// describeCards writes the cards that are alike together: 0+1:a100:BYTES:CC:TFLOPS:GB/S:SCORE:MODE:SOLD.
// In MIG mode each profile follows as /1g.10gb@BYTESxCOUNT. A card that cannot be read has only its model.
func describeCards(s *sensor.Snapshot) string {
	var kinds, indices []string
	for i := range s.Cards {
		kind, index := describeCard(&s.Cards[i]), strconv.Itoa(s.Cards[i].Index)
		if at := slices.Index(kinds, kind); at >= 0 {
			indices[at] += "+" + index
		} else {
			kinds, indices = append(kinds, kind), append(indices, index)
		}
	}
	for i := range kinds {
		kinds[i] = indices[i] + ":" + kinds[i]
	}
	return joinWithin(kinds, ";")
}

func describeCard(c *sensor.Card) string {
	f, mode := c.Figures(), modeWhole
	switch {
	case c.Lost != "", c.Denied, f.Memory == nil && (c.State == sensor.Failed || c.State == sensor.Unknown || c.MemoryFailed):
		return c.Model
	case c.Shareable:
		mode = modeShared
	case c.MIG:
		mode = modeMIG
		for _, p := range Profiles(c) {
			mode += fmt.Sprintf("/%s@%dx%d", p.Name, p.Bytes, p.Total)
		}
	}
	return strings.Join([]string{
		c.Model, render.MemTotal(c), render.Decimal(f.Capability), render.Decimal(f.TFlops), render.Decimal(f.Bandwidth), render.Decimal(f.Score), mode, render.Decimal(f.Memory),
	}, ":")
}

// Profile counts a card's MIG instances of one kind.
type Profile struct {
	Name  string `json:"profile"`
	Bytes uint64 `json:"memory_bytes,omitempty"` // of one
	Total int    `json:"instances"`
	Free  int    `json:"free"`
}

// Profiles returns a card's instances by profile.
func Profiles(c *sensor.Card) (profiles []Profile) {
	for _, in := range c.Instances {
		at := slices.IndexFunc(profiles, func(p Profile) bool { return p.Name == in.Kind() })
		if at < 0 {
			at, profiles = len(profiles), append(profiles, Profile{Name: in.Kind()})
		}
		p := &profiles[at]
		p.Total++
		if in.State == sensor.Free {
			p.Free++
		}
		if in.Memory != nil {
			p.Bytes = max(p.Bytes, in.Memory.Total)
		}
	}
	return profiles
}

func freeInstances(c *sensor.Card) string {
	var counts []string
	for _, p := range Profiles(c) {
		counts = append(counts, fmt.Sprintf("%s:%d/%d", p.Name, p.Free, p.Total))
	}
	return joinWithin(counts, "+")
}

// ParseInstances reads the load value gpu.N.mig.
func ParseInstances(text string) (profiles []Profile) {
	for item := range strings.SplitSeq(text, "+") {
		name, counts, _ := strings.Cut(item, ":")
		p := Profile{Name: render.Word(name)}
		if _, err := fmt.Sscanf(counts, "%d/%d", &p.Free, &p.Total); err == nil && 0 <= p.Free && p.Free <= p.Total && p.Total <= mostInstances {
			profiles = append(profiles, p)
		}
	}
	return profiles
}

// ParseCards returns the cards of a gpu_cards value as they would be if all were well and no job ran.
// One that the host could not read has no Reported figures.
func ParseCards(text string) (cards []sensor.Card) {
	for kind := range strings.SplitSeq(render.Word(text), ";") {
		indices, description, _ := strings.Cut(kind, ":")
		for number := range strings.SplitSeq(indices, "+") {
			if index, err := strconv.Atoi(number); err == nil && len(cards) < sensor.MaxCards {
				cards = append(cards, parseCard(index, strings.Split(description, ":")))
			}
		}
	}
	slices.SortFunc(cards, func(a, b sensor.Card) int { return a.Index - b.Index })
	return cards
}

func parseCard(index int, fields []string) sensor.Card {
	c := sensor.Card{Model: fields[0]}
	c.Index, c.UUID = index, strconv.Itoa(index)
	if len(fields) < 7 {
		return c
	}
	fields = append(fields, fields[1]) // a host that has yet to be upgraded takes gpu_mem for the exact size
	figure := func(field int) *float64 {
		if x, err := strconv.ParseFloat(fields[field], 64); err == nil && x >= 0 && x < 1<<62 {
			return &x
		}
		return nil
	}
	c.Reported = &sensor.Figures{Memory: figure(7), FreeMemory: figure(1), Capability: figure(2), TFlops: figure(3), Bandwidth: figure(4), Score: figure(5)}
	c.Score, c.State = figure(5), sensor.Free
	if figure(1) == nil { // as where the card uses the system's memory
		return c
	}
	c.Memory = unused(uint64(*figure(1)))
	modes := strings.Split(fields[6], "/")
	switch modes[0] {
	case modeShared:
		c.Shareable, c.Room = true, c.Memory.Total
	case modeMIG:
		c.MIG, c.State = true, sensor.MIG
		for _, profile := range modes[1:] {
			c.Instances = append(c.Instances, parseInstances(profile)...)
		}
	}
	return c
}

func parseInstances(text string) []sensor.Instance {
	name, sizes, _ := strings.Cut(text, "@")
	var bytes, count uint64
	if _, err := fmt.Sscanf(sizes, "%dx%d", &bytes, &count); err != nil {
		return nil
	}
	in := sensor.Instance{Profile: name, Usage: sensor.Usage{Memory: unused(bytes)}, Standing: sensor.Standing{State: sensor.Free}}
	return slices.Repeat([]sensor.Instance{in}, int(min(count, mostInstances)))
}

func unused(bytes uint64) *sensor.Memory { return &sensor.Memory{Total: bytes, Free: bytes} }

func room(c *sensor.Card) string {
	if !c.Shareable {
		return ""
	}
	return render.Whole(&c.Room)
}
