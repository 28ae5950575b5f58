package sge

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// HostStatus is one host in the output of qhost -F -q -xml.
type HostStatus struct {
	Name   string
	Values Object // those that have a complex; sizes are rounded
	// Unheard is set when qmaster has lost touch with execd, whose last values may linger.
	Unheard bool
	// Booked names the consumables whose value is what the scheduler's books leave, and not a lower load value.
	Booked []string
	Global []string // those of them that are counted for the whole cell
	Loads  []string // the names whose value is a load value
	Queues []Queue
}

// Queue is a queue instance.
type Queue struct {
	Name, State string
	Used, Slots int
	Values      Object // as in a Listing; qhost gives none
}

// Left returns what the queue has left of a consumable of its own, which is infinite if it has no limit on that.
func (q Queue) Left(name string) float64 {
	if left, limited := ParseNumber(q.Values.Get(name)); limited {
		return left
	}
	return math.Inf(1)
}

func (q *Queue) set(name, value string) {
	switch name {
	case "state_string":
		q.State = value
	case "slots_used":
		q.Used, _ = strconv.Atoi(value)
	case "slots":
		q.Slots, _ = strconv.Atoi(value)
	}
}

// Trouble says why the queue instance takes no job now, or returns "".
func (q Queue) Trouble() string {
	for _, state := range []Attribute{
		{"u", "is out of touch"}, {"E", "is in error"}, {"d", "is disabled"}, {"D", "is disabled by its calendar"},
		{"sSCA", "is suspended"}, {"a", "is in load alarm"}, {"co", "is misconfigured"},
	} {
		if strings.ContainsAny(q.State, state.Name) {
			return state.Value
		}
	}
	if q.Used >= q.Slots {
		return "is full"
	}
	return ""
}

// SameHost reports whether two names are those of one host. One of them may be short.
func SameHost(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return strings.EqualFold(a, b[:len(a)]) && (len(a) == len(b) || b[len(a)] == '.' && !strings.Contains(a, "."))
}

// ParseHostStatus reads the output of qhost -F -q -xml.
func ParseHostStatus(text string) (hosts []HostStatus, err error) {
	d := newDecoder(text)
	var element, name, dominance string
	for {
		token, err := d.RawToken()
		if errors.Is(err, io.EOF) {
			return hosts, nil
		} else if err != nil {
			return nil, fmt.Errorf("qhost printed broken XML: %w", err)
		}
		switch t := token.(type) {
		case xml.StartElement:
			element, name, dominance = t.Name.Local, attribute(t, "name"), attribute(t, "dominance")
			if last := len(hosts) - 1; element == "host" {
				hosts = append(hosts, HostStatus{Name: name})
			} else if element == "queue" && last >= 0 {
				hosts[last].Queues = append(hosts[last].Queues, Queue{Name: name})
			}
		case xml.EndElement:
			element = ""
		case xml.CharData:
			if len(hosts) == 0 {
				continue
			}
			switch h := &hosts[len(hosts)-1]; {
			case element == "resourcevalue":
				h.Values = append(h.Values, Attribute{name, string(t)})
				if dominance == "gc" {
					h.Global = append(h.Global, name)
				}
				if strings.HasSuffix(dominance, "c") {
					h.Booked = append(h.Booked, name)
				} else if strings.HasSuffix(strings.ToLower(dominance), "l") {
					h.Loads = append(h.Loads, name)
				}
			case element == "hostvalue" && (name == "load_avg" || name == "np_load_avg"):
				h.Unheard = h.Unheard || string(t) == "-"
			case element == "queuevalue" && len(h.Queues) > 0:
				q := &h.Queues[len(h.Queues)-1]
				q.set(name, string(t))
				h.Unheard = h.Unheard || strings.Contains(q.State, "u")
			}
		}
	}
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// newDecoder makes allowances, since Grid Engine copies other people's bytes into its XML as they are.
func newDecoder(text string) *xml.Decoder {
	d := xml.NewDecoder(strings.NewReader(strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\t' || r >= 0xfffd {
			return '?'
		}
		return r
	}, text)))
	d.Strict = false
	return d
}
