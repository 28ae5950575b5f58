package gridengine

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gpusensor/sensor"
)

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

var refusal = regexp.MustCompile(`<QIM_message>[^<]*?gpusensor: [^<]*</QIM_message>`)

// ParseRefusal returns the last reason that a host gave for turning the job away, from the output of qstat -j ID -xml.
func ParseRefusal(text string) (reason string) {
	for _, element := range refusal.FindAllString(text, -1) {
		_ = newDecoder(element).Decode(&reason) // it is only advice
	}
	_, reason, _ = strings.Cut(reason, "gpusensor: ")
	return strings.TrimSpace(reason)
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
