package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

const noCard = ":none"

// Receipts returns what a sensor reports of the orders that it follows, the newest first.
func Receipts(orders []sensor.Order, s *sensor.Snapshot) (receipts []string) {
	for _, o := range slices.Backward(orders) {
		receipt := o.ID()
		if !o.Undrain && !slices.ContainsFunc(s.Cards, func(c sensor.Card) bool { return c.Named(o.Card) }) {
			receipt += noCard
		}
		receipts = append(receipts, receipt)
	}
	return receipts
}

// await says what became of each order, and returns an error unless all took effect.
func await(cell *sge.Cell, waiting []given, wait time.Duration, say func(string)) error {
	clients, err := cell.Clients()
	if err != nil && len(waiting) > 0 {
		return fmt.Errorf("the order is stored, but not confirmed: %w", err)
	}
	var open []string
	for deadline, first := time.Now().Add(wait), true; len(waiting) > 0; first = false {
		if !first {
			time.Sleep(min(max(wait/100, time.Second/4), time.Until(deadline)))
		}
		names := hostsOf(waiting)
		hosts, err := cell.ExecHosts(names)
		if err != nil {
			return fmt.Errorf("the order is stored, but it is not known whether %s confirmed it: %w", strings.Join(names, ", "), err)
		}
		var still []given
		for i, g := range waiting {
			obstacle := obstacle(hosts[i], clients)
			switch outcome, done := g.outcome(hosts[i]); {
			case done:
				say(fmt.Sprintf("%s: %s", g.host, outcome))
				g.tidy(cell)
			case outcome != "":
				say(fmt.Sprintf("%s: %s", g.host, outcome))
				open = append(open, g.host)
			case obstacle != "", time.Now().After(deadline):
				say(fmt.Sprintf("%s has not yet confirmed: %s. The order stands, and takes effect when it is heard", g.host, cmp.Or(obstacle, fmt.Sprint("no word within ", wait))))
				open = append(open, g.host)
			default:
				still = append(still, g)
			}
		}
		waiting = still
		if first && len(still) > 0 {
			say(fmt.Sprintf("the order is stored; waiting up to %v for the hosts to confirm it", wait))
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("the order is not in effect on %s", strings.Join(open, ", "))
	}
	return nil
}

// obstacle says why it is no use to wait for a host.
func obstacle(h sge.ExecHost, clients []string) string {
	switch {
	case h.Load.Get("load_avg") == "":
		return "its execd is down"
	case h.Load.Get("gpu_status") == "":
		return "no sensor reports from it"
	case !slices.ContainsFunc(clients, func(name string) bool { return sge.SameHost(name, h.Name) }):
		return "it may not ask qmaster (run qconf -as " + h.Name + ")"
	}
	return ""
}

// outcome is empty until the host has answered.
func (g given) outcome(h sge.ExecHost) (text string, done bool) {
	receipts, id := strings.Split(h.Load.Get(loadvalue.OrdersName), "+"), g.order.ID()
	switch {
	case slices.Contains(receipts, id+noCard):
		return fmt.Sprintf("it has no GPU %s now. The order stands until undrain --host %s %[1]s", g.order.Card, g.host), false
	case slices.Contains(receipts, id):
	case slices.ContainsFunc(Parse(h.Fixed.Get(loadvalue.DrainName)), func(o sensor.Order) bool { return o.ID() == id }):
		return "", false
	default:
		return "a later order has replaced this one", false
	}
	which, rest := "gpu "+g.order.Card+" is", ""
	for _, c := range reported(h) {
		if !c.Named(g.order.Card) {
			continue
		}
		which = fmt.Sprintf("gpu %d (%s) is", c.Index, cmp.Or(c.UUID, "no UUID"))
		if g.order.Undrain && (c.State == sensor.Failed || c.State == sensor.Drained) {
			rest += fmt.Sprintf("; gpu %d stays %s: %s", c.Index, c.State, c.Reason)
		}
	}
	if g.order.Card == sensor.AllCards {
		which = "every card is"
	}
	if g.order.Undrain {
		return "confirmed: " + which + " undrained" + rest, true
	}
	return "confirmed: " + which + " drained; running jobs are left alone", true
}

func (g given) tidy(cell *sge.Cell) {
	if g.order.Undrain {
		// An order that cannot be removed does no harm.
		_ = edit(cell, g.host, func(orders []sensor.Order) ([]sensor.Order, error) { return retire(orders, g.order), nil })
	}
}
