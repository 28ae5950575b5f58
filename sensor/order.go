package sensor

import (
	"slices"
	"strconv"
	"strings"
)

// AllCards stands for every card of a host, including any that it gets later.
const AllCards = "all"

// Order is a drain, or the end of one, that a manager has given from outside the host.
type Order struct {
	Card    string `json:"card"` // as for Card.Named
	Undrain bool   `json:"undrain,omitempty"`
	Drain
}

// ID tells an order from the others for its host.
func (o Order) ID() string { return strconv.FormatInt(o.Time.UnixMilli(), 10) }

// Named reports whether text is the card's index, UUID or bus id, or AllCards.
func (c *Card) Named(text string) bool {
	return strings.EqualFold(text, AllCards) || text == strconv.Itoa(c.Index) || c.Is(text)
}

// drain returns what keeps the card drained. Of the orders that name it, the last decides.
func (c *Card) drain(claims Claims) *Drain {
	for _, o := range slices.Backward(claims.Orders) {
		if !c.Named(o.Card) {
			continue
		}
		if o.Undrain {
			break
		}
		o.Ordered = true
		return &o.Drain
	}
	for _, key := range []string{c.UUID, c.BusID} {
		if drain, ok := claims.Drains[key]; ok {
			return &drain
		}
	}
	return nil
}
