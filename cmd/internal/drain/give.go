package drain

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

var cardForm = regexp.MustCompile(`^(?i:all|0|[1-9][0-9]{0,2}|GPU-[0-9a-f-]{36}|([0-9a-f]{1,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$`)

// IsCard reports whether text could name a card of some host.
func IsCard(text string) bool { return cardForm.MatchString(text) }

// In returns a host's orders.
func In(h sge.HostStatus) []sensor.Order { return Parse(h.Values.Get(loadvalue.DrainName)) }

// given is an order for one host.
type given struct {
	host  string
	order sensor.Order
}

// Give stores an order for each of the hosts and @hostgroups, and waits for their sensors to confirm it.
func Give(cell *sge.Cell, names []string, o sensor.Order, wait time.Duration, out io.Writer) error {
	say := func(text string) { fmt.Fprintln(out, format.Printable(text)) }
	hosts, err := chooseHosts(cell, names)
	if err != nil {
		return err
	}
	var all []given
	for _, h := range hosts {
		if h.Load.Get("gpu_status") == string(sensor.NoGPU) {
			say(fmt.Sprintf("%s has no GPU", h.Name))
			continue
		}
		g := given{h.Name, o}
		if g.order.Card, err = resolve(h, o); err != nil {
			return fmt.Errorf("%w\nNothing was changed", err)
		}
		all = append(all, g)
	}
	if len(all) == 0 {
		return errors.New("none of the hosts has a GPU")
	}

	for i := range all {
		g := &all[i]
		var ended []sensor.Order
		if err := edit(cell, g.host, func(before []sensor.Order) (after []sensor.Order, err error) {
			after, g.order, err = add(slices.Clone(before), g.order, o.Card)
			ended = slices.DeleteFunc(before, func(old sensor.Order) bool { return old.Undrain || slices.Contains(after, old) })
			return after, err
		}); err != nil {
			return errors.Join(fmt.Errorf("no order was stored for %s: %w", strings.Join(hostsOf(all[i:]), ", "), err), await(cell, all[:i], wait, say))
		}
		for _, old := range ended {
			say(fmt.Sprintf("%s: this ends the order for %s by %s at %s: %s", g.host, old.Card, old.By, old.Time.UTC().Format(time.RFC3339), cmp.Or(old.Reason, "no reason")))
		}
	}
	return await(cell, all, wait, say)
}

func hostsOf(all []given) (names []string) {
	for _, g := range all {
		names = append(names, g.host)
	}
	return names
}

func chooseHosts(cell *sge.Cell, names []string) ([]sge.ExecHost, error) {
	if err := cell.CheckManager(false); err != nil {
		return nil, err
	}
	complexes, err := cell.Complexes()
	if err != nil {
		return nil, err
	}
	if complexes.Rows.Get(loadvalue.DrainName) == "" || complexes.Rows.Get(loadvalue.LockName) == "" {
		return nil, fmt.Errorf("the cell lacks the complex %s: run gpusensor setup --apply", loadvalue.DrainName)
	}
	if names, err = cell.ExpandGroups(names); err != nil {
		return nil, err
	}
	known, err := cell.List("-sel")
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		at := slices.IndexFunc(known, func(host string) bool { return sge.SameHost(host, name) })
		if at < 0 {
			return nil, fmt.Errorf("%q is not an execution host (qconf -sel lists them)", name)
		}
		names[i] = known[at]
	}
	slices.Sort(names)
	return cell.ExecHosts(slices.Compact(names))
}

// reported returns what a host says of its cards, which is nothing if it is down or has per_device off.
func reported(h sge.ExecHost) (cards []sensor.Card) {
	for _, c := range loadvalue.ParseCards(h.Load.Get(loadvalue.CardsName)) {
		value := func(field string) string { return h.Load.Text(fmt.Sprintf("gpu.%d.%s", c.Index, field)) }
		c.UUID, c.State, c.Reason = value("uuid"), sensor.State(value("state")), value("reason")
		if c.UUID != "" || c.State != "" {
			cards = append(cards, c)
		}
	}
	return cards
}

// resolve turns an index into the UUID, so that the order follows the card. Failing that, the host does.
func resolve(h sge.ExecHost, o sensor.Order) (string, error) {
	index, err := strconv.Atoi(o.Card)
	cards := reported(h)
	if err != nil || len(cards) == 0 {
		return o.Card, nil
	}
	var known []string
	for _, c := range cards {
		known = append(known, strconv.Itoa(c.Index))
		if c.Index == index {
			return cmp.Or(c.UUID, o.Card), nil
		}
	}
	if slices.ContainsFunc(Parse(h.Fixed.Get(loadvalue.DrainName)), func(old sensor.Order) bool { return o.Undrain && old.Card == o.Card }) {
		return o.Card, nil
	}
	return "", fmt.Errorf("no GPU %q on %s (it has: %s)", o.Card, h.Name, strings.Join(known, ", "))
}

func edit(cell *sge.Cell, host string, change func([]sensor.Order) ([]sensor.Order, error)) error {
	return Locked(cell, func(held func() error) error {
		h, err := cell.Host(host, loadvalue.DrainName)
		if err != nil {
			return err
		}
		orders, err := change(In(h))
		if err = cmp.Or(err, held()); err != nil {
			return err
		}
		return cell.SetValue(host, loadvalue.DrainName, encode(orders))
	})
}
