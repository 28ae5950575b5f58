// Package drain keeps drains in qmaster, where a manager can give them from any admin host and each sensor fetches its own.
package drain

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/sensor"
)

const (
	version = "1"
	// MaxReason is in bytes. maxLength keeps a host's orders within what Grid Engine allows a string.
	MaxReason = 200
	maxLength = 2000

	verbDrain   = "drain"
	verbUndrain = "undrain"
)

// encode writes 1/VERB:CARD:MILLISECONDS:AUTHOR:REASON/..., escaped as in a URL's query, or "" for no order.
func encode(orders []sensor.Order) string {
	if len(orders) == 0 {
		return ""
	}
	text := version
	for _, o := range orders {
		verb := verbDrain
		if o.Undrain {
			verb = verbUndrain
		}
		text += "/" + strings.Join([]string{verb, url.QueryEscape(o.Card), o.ID(), url.QueryEscape(o.By), url.QueryEscape(o.Reason)}, ":")
	}
	return text
}

// Parse reads a value of gpu_drain. One that it cannot read may name any card, and so drains them all.
func Parse(text string) (orders []sensor.Order) {
	if text == "" {
		return nil
	}
	unreadable := []sensor.Order{{Card: sensor.AllCards, Drain: sensor.Drain{
		Time: time.UnixMilli(0), Reason: "the host's gpu_drain is damaged, or from a newer gpusensor",
	}}}
	items := strings.Split(text, "/")
	if items[0] != version || len(text) > maxLength {
		return unreadable
	}
	for _, item := range items[1:] {
		o, ok := parseOrder(item)
		if !ok {
			return unreadable
		}
		orders = append(orders, o)
	}
	return orders
}

func parseOrder(text string) (o sensor.Order, ok bool) {
	fields := strings.Split(text, ":")
	for i := range fields {
		var err error
		if fields[i], err = url.QueryUnescape(fields[i]); err != nil {
			return o, false
		}
	}
	if len(fields) != 5 || fields[0] != verbDrain && fields[0] != verbUndrain || fields[1] == "" {
		return o, false
	}
	milliseconds, err := strconv.ParseUint(fields[2], 10, 47) // up to a year that JSON can hold
	drain := sensor.Drain{Time: time.UnixMilli(int64(milliseconds)), By: fields[3], Reason: fields[4]}
	return sensor.Order{Card: fields[1], Undrain: fields[0] == verbUndrain, Drain: drain}, err == nil
}

// add puts an order in place of those for the same card, which may also be known as alias. It returns
// the order with a time that no other has.
func add(orders []sensor.Order, o sensor.Order, alias string) ([]sensor.Order, sensor.Order, error) {
	for slices.ContainsFunc(orders, func(old sensor.Order) bool { return old.ID() == o.ID() }) {
		o.Time = o.Time.Add(time.Millisecond)
	}
	orders = append(slices.DeleteFunc(orders, func(old sensor.Order) bool {
		return o.Card == sensor.AllCards || strings.EqualFold(old.Card, o.Card) || old.Card == alias
	}), o)
	if len(encode(orders)) > maxLength {
		return nil, o, fmt.Errorf("its orders would be longer than %d bytes: give a shorter reason, or one order for all cards", maxLength)
	}
	return orders, o, nil
}

// retire drops an undrain that has been carried out, unless it may be an exception to an earlier drain.
func retire(orders []sensor.Order, done sensor.Order) []sensor.Order {
	isUUID := func(o sensor.Order) bool { return strings.HasPrefix(strings.ToUpper(o.Card), "GPU-") }
	at := slices.IndexFunc(orders, func(o sensor.Order) bool { return o.Undrain && o.ID() == done.ID() })
	if at < 0 || slices.ContainsFunc(orders[:at], func(o sensor.Order) bool { return !o.Undrain && (!isUUID(o) || !isUUID(done)) }) {
		return orders
	}
	return slices.Delete(orders, at, at+1)
}
