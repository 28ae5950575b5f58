package loadvalue

import (
	"math"
	"strconv"
	"strings"

	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// The terms of the quota's formulas. alloc.Book says what most of them mean.
//
// To a formula, a consumable is the lower of its load value and what is unbooked. BookCount and BookTotal have the same
// load value and capacity as the counts and as gpu_share, but no job books them, so the difference is what is booked.
const (
	BookCount      = "gpu_book_count"
	BookTotal      = "gpu_book_total"
	BookCards      = "gpu_book_cards"
	BookPart       = "gpu_book_part"
	BookBytes      = "gpu_book_bytes"
	BookSlice      = "gpu_book_slice"
	BookRoom       = "gpu_book_room"
	BookSeenCards  = "gpu_book_seen_cards"
	BookSeenBytes  = "gpu_book_seen_bytes"
	BookBurstCards = "gpu_book_burst_cards"
	BookBurstBytes = "gpu_book_burst_bytes"
	// BookShared counts the cards that hold shares, for manage.
	BookShared = "gpu_book_shared"

	bookPrefix      = "gpu_book_"
	bookProfileName = "gpu_book_mig.<profile>"
)

// InstanceWeight is what an instance that is booked by its profile takes of BookBurstBytes: all of it.
const InstanceWeight = 1 << 44

// Internal reports whether a load value is one of those above.
func Internal(name string) bool { return strings.HasPrefix(name, bookPrefix) }

// InFormula reports whether a name can stand in a formula, where a dash is a minus.
func InFormula(name string) bool { return !strings.Contains(name, "-") }

// BookProfile returns the term that limits a MIG profile.
func BookProfile(profile string) string {
	return family(bookProfileName) + strings.ReplaceAll(profile, "-", "__")
}

func term(name string, read func(*alloc.Book) float64) value {
	return value{name: name, kind: double, relop: "<=", book: func(b *alloc.Book) string {
		x := read(b)
		if whole, fraction := math.Modf(x); fraction != 0 {
			x = whole + math.Round(fraction*1e6)/1e6
		}
		return strconv.FormatFloat(x, 'f', -1, 64)
	}}
}

var bookValues = []value{
	{name: BookCount, kind: double, relop: "<=", offer: offerCount},
	{name: BookTotal, kind: double, relop: "<=", offer: shareTotal},
	{name: bookProfileName, kind: double, relop: "<=", counts: func(o *sensor.Offer) map[string]int { return o.ByProfile }},
	{name: BookShared, kind: integer, relop: "<=", host: func(s *sensor.Snapshot) string { return strconv.Itoa(s.Count(sensor.Shared)) }},
	term(BookCards, func(b *alloc.Book) float64 { return b.Cards }),
	term(BookPart, func(b *alloc.Book) float64 { return b.Part }),
	term(BookBytes, func(b *alloc.Book) float64 { return float64(b.Bytes) }),
	term(BookSlice, func(b *alloc.Book) float64 { return float64(b.Slice) }),
	term(BookRoom, func(b *alloc.Book) float64 { return float64(b.Room) }),
	term(BookSeenCards, func(b *alloc.Book) float64 { return b.SeenCards }),
	term(BookSeenBytes, func(b *alloc.Book) float64 { return b.SeenBytes }),
	term(BookBurstCards, func(b *alloc.Book) float64 { return b.BurstCards }),
	term(BookBurstBytes, func(b *alloc.Book) float64 {
		bytes := b.BurstBytes
		for profile, seen := range b.SeenInstances {
			if InFormula(profile) {
				bytes += float64(seen) * InstanceWeight
			}
		}
		return bytes
	}),
}
