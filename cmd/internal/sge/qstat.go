package sge

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"gpusensor/sensor"
)

// element finds the first one of a name, or else stands for an empty one. The rest of the document holds the
// submitter's environment, and need not be well formed. No tag can be forged there, since < is always escaped.
func element(text, name string) *xml.Decoder {
	if at := strings.Index(text, "<"+name+">"); at >= 0 {
		return newDecoder(text[at:])
	}
	return newDecoder("<" + name + "/>")
}

var tag = regexp.MustCompile(`<[^>]*>`)

// ErrUnknownJob is what a job that has just been deleted gets.
var ErrUnknownJob = errors.New("qstat does not know the job")

// Details returns each job's part of the output of qstat -j -xml, by its number. Those that have gone are left out.
func (c *Cell) Details(numbers []string) (map[string]string, error) {
	const first = "<JB_job_number>"
	out, err := c.Run("qstat", "-j", strings.Join(numbers, ","), "-xml")
	details := map[string]string{}
	for _, text := range strings.Split(out, first)[1:] {
		number, _, _ := strings.Cut(text, "<")
		details[number] = first + text
	}
	return details, err
}

// ParseJobInfo reads the output of qstat -j ID -xml.
func ParseJobInfo(text string) sensor.JobInfo {
	field := func(name string) (value string) {
		_ = element(text, name).Decode(&value)        // a job starts whether or not its name can be read
		return strings.ReplaceAll(value, "%lt;", "<") // as Son of Grid Engine writes it
	}
	requests, _ := ParseHardRequests(text)
	return sensor.JobInfo{
		Owner: field("JB_owner"), Project: field("JB_project"), Name: field("JB_job_name"), Request: JoinRequests(requests),
		Submitted: knownStamp(field("JB_submission_time")), NotBefore: knownStamp(field("JB_execution_time")), Throttled: MostTasks(text) > 0,
		Dependent: strings.Contains(text, "<JB_jid_request_list>") || strings.Contains(text, "<JB_ja_ad_request_list>"),
	}.Clipped()
}

// knownStamp is ParseStamp in UTC, with the zero value for none.
func knownStamp(text string) time.Time {
	if moment := ParseStamp(text); moment.Unix() > 0 && moment.Year() < 10000 {
		return moment.UTC()
	}
	return time.Time{}
}

var refusal = regexp.MustCompile(`<QIM_message>[^<]*?gpusensor: [^<]*</QIM_message>`)

// ParseRefusal returns the last reason that a host gave for turning the job away, from the output of qstat -j ID -xml.
func ParseRefusal(text string) (reason string) {
	for _, message := range refusal.FindAllString(text, -1) {
		_ = newDecoder(message).Decode(&reason) // it is only advice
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
	type list struct {
		Resources []Resource `xml:",any"`
	}
	// Open Cluster Scheduler has a set of requests for each scope, and the other forks one list.
	var only list
	var sets struct {
		All []struct {
			Scope Scope `xml:"JRS_scope"`
			Hard  list  `xml:"JRS_hard_resource_list"`
		} `xml:",any"`
	}
	if err := cmp.Or(element(text, "JB_hard_resource_list").Decode(&only), element(text, "JB_request_set_list").Decode(&sets)); err != nil {
		return nil, fmt.Errorf("qstat printed broken XML: %w", err)
	}
	resources := only.Resources
	for _, set := range sets.All {
		resources = append(resources, set.Scope.Of(set.Hard.Resources)...)
	}
	return resources, nil
}
