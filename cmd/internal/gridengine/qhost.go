package gridengine

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// HostStatus is one host in the output of qhost -F -q -xml.
type HostStatus struct {
	Name   string
	Values Object // those that have a complex; sizes are rounded
	// Unheard is set when qmaster has lost touch with execd, whose last values may linger.
	Unheard bool
}

// SameHost reports whether two names are those of one host. One of them may be short.
func SameHost(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return strings.EqualFold(a, b[:len(a)]) && (len(a) == len(b) || b[len(a)] == '.' && !strings.Contains(a, "."))
}

// ParseHostStatus keeps the values whose names begin with prefix.
func ParseHostStatus(text, prefix string) (hosts []HostStatus, err error) {
	d := newDecoder(text)
	var element, name string
	for {
		token, err := d.RawToken()
		if errors.Is(err, io.EOF) {
			return hosts, nil
		} else if err != nil {
			return nil, fmt.Errorf("qhost printed broken XML: %w", err)
		}
		switch t := token.(type) {
		case xml.StartElement:
			element, name = t.Name.Local, ""
			for _, a := range t.Attr {
				if a.Name.Local == "name" {
					name = a.Value
				}
			}
			if element == "host" {
				hosts = append(hosts, HostStatus{Name: name})
			}
		case xml.EndElement:
			element = ""
		case xml.CharData:
			if len(hosts) == 0 {
				continue
			}
			switch h := &hosts[len(hosts)-1]; {
			case element == "resourcevalue" && strings.HasPrefix(name, prefix):
				h.Values = append(h.Values, Attribute{name, string(t)})
			case element == "hostvalue" && (name == "load_avg" || name == "np_load_avg"):
				h.Unheard = h.Unheard || string(t) == "-"
			case element == "queuevalue" && name == "state_string":
				h.Unheard = h.Unheard || strings.Contains(string(t), "u")
			}
		}
	}
}

// Placed is a job as it lies on one host.
type Placed struct {
	Name    string // such as 12.1
	Started int    // by qmaster's clock
	Master  bool   // its script runs there
	Slots   int    // 0 unless it is a parallel job
}

// ParsePlaced reads the output of qhost -j -h HOST -xml, which has a row for a job's script and one for each slot.
func ParsePlaced(text string) (jobs []Placed, err error) {
	var document struct {
		Rows []struct {
			Number string `xml:"name,attr"`
			Values []struct {
				Name  string `xml:"name,attr"`
				Value string `xml:",chardata"`
			} `xml:"jobvalue"`
		} `xml:"host>job"`
	}
	if err := newDecoder(text).Decode(&document); err != nil {
		return nil, fmt.Errorf("qhost printed broken XML: %w", err)
	}
	for _, row := range document.Rows {
		var values Object
		for _, v := range row.Values {
			values = append(values, Attribute(v))
		}
		name := row.Number + "." + cmp.Or(values.Get("taskid"), "1")
		at := slices.IndexFunc(jobs, func(j Placed) bool { return j.Name == name })
		if at < 0 {
			started, _ := strconv.Atoi(values.Get("start_time")) // a fork that prints a date leaves all equal
			at, jobs = len(jobs), append(jobs, Placed{Name: name, Started: started})
		}
		if values.Get("pe_master") == "MASTER" {
			jobs[at].Master = true
		} else {
			jobs[at].Slots++
		}
	}
	return jobs, nil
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
