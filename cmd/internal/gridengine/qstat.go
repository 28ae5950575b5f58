package gridengine

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gpusensor/sensor"
)

// Resource is one of a job's hard requests. qmaster has turned a shortcut into the name.
type Resource struct {
	Name       string  `xml:"CE_name"`
	Text       string  `xml:"CE_stringval"`
	Number     float64 `xml:"CE_doubleval"`
	Consumable int     `xml:"CE_consumable"`
	Type       int     `xml:"CE_valtype"`
	Default    bool    `xml:"-"` // the job does not name it
}

// The values of Consumable other than 0.
const (
	perSlot = 1 + iota
	perJob
	perHost
)

// caseless is the Type of a CSTRING.
const caseless = 6

func (r Resource) String() string {
	if r.Default {
		return r.Name + "=" + r.Text + " (the default)"
	}
	return r.Name + "=" + r.Text
}

// IgnoresCase reports whether the complex is a CSTRING.
func (r Resource) IgnoresCase() bool { return r.Type == caseless }

// PerSlot reports whether the request counts once for each slot.
func (r Resource) PerSlot() bool { return r.Consumable == perSlot }

// Amount returns what the scheduler debits on a host where the job has so many slots. A remote host does not run its script.
func (r Resource) Amount(slots int, remote bool) float64 {
	switch {
	case r.PerSlot():
		return r.Number * float64(slots)
	case r.Consumable == perJob && remote:
		return 0
	}
	return r.Number
}

// The rest of the document holds the submitter's environment, and need not be well formed.
// No tag can be forged there, since < is always escaped.
var hardRequests = regexp.MustCompile(`<J(?:B|RS)_hard_resource_list>`)

var tag = regexp.MustCompile(`<[^>]*>`)

// ErrUnknownJob is what a job that has just been deleted gets.
var ErrUnknownJob = errors.New("qstat does not know the job")

// SetsHGR reports whether the output of qstat -j ID -xml is that of a scheduler which puts the consumable into SGE_HGR_ itself.
func SetsHGR(text, consumable string) bool {
	return strings.Contains(text, "<GRU_name>"+consumable+"<")
}

// ParseJobInfo reads the output of qstat -j ID -xml.
func ParseJobInfo(text string) sensor.JobInfo {
	field := func(name string) (value string) {
		if at := strings.Index(text, "<"+name+">"); at >= 0 {
			_ = newDecoder(text[at:]).Decode(&value) // a job starts whether or not its name can be read
		}
		return strings.ReplaceAll(value, "%lt;", "<") // as Son of Grid Engine writes it
	}
	return sensor.JobInfo{Owner: field("JB_owner"), Project: field("JB_project"), Name: field("JB_job_name")}.Clipped()
}

// ParseHardRequests reads the output of qstat -j ID -xml.
func ParseHardRequests(text string) ([]Resource, error) {
	switch {
	case strings.Contains(text, "<unknown_jobs"):
		return nil, ErrUnknownJob
	case !strings.Contains(text, "<JB_job_number>"):
		return nil, fmt.Errorf("qstat: %.200s", strings.Join(strings.Fields(tag.ReplaceAllString(text, " ")), " "))
	}
	at := hardRequests.FindStringIndex(text)
	if at == nil {
		return nil, nil
	}
	var list struct {
		Resources []Resource `xml:",any"`
	}
	if err := newDecoder(text[at[0]:]).Decode(&list); err != nil {
		return nil, fmt.Errorf("qstat printed broken XML: %w", err)
	}
	return list.Resources, nil
}
