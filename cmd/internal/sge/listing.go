package sge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Listing is what qstat tells of a cell's jobs and queue instances.
type Listing struct {
	Waiting []Job // in the order of priority
	Running []Job // a parallel one once for each of its queue instances
	Queues  int   // how many instances are listed
	// Values has, for each queue instance, the values that qstat -F gives. Of a consumable, only those that the queue itself limits.
	Values map[string]Object
}

// ListArguments returns those for a qstat whose output suits ParseListing. An empty list cancels
// a filter in the cell's sge_qstat or in ~/.sge_qstat, which qstat would otherwise apply.
func ListArguments(options ...string) []string {
	return append([]string{"-q", ",", "-l", ",", "-pe", ",", "-U", ",", "-g", ",", "-r", "-xml"}, options...)
}

// NoJobs are the options for a listing of queues alone.
var NoJobs = []string{"-s", "r", "-u", "nobody"}

// AllJobs are those for a listing of everyone's, with their projects and tickets. Without -pri, -ext leaves out their times.
var AllJobs = []string{"-u", "*", "-s", "prs", "-ext", "-pri"}

// Listing runs qstat with these options.
func (c *Cell) Listing(complexes Complexes, options ...string) (Listing, error) {
	out, err := c.Run("qstat", ListArguments(options...)...)
	if err != nil {
		return Listing{}, err
	}
	return ParseListing(out, complexes)
}

// InLine returns the waiting jobs that are neither held nor in error.
func (l Listing) InLine() []Job {
	return slices.DeleteFunc(slices.Clone(l.Waiting), func(j Job) bool { return strings.ContainsAny(j.State, "hE") })
}

type listedValue struct {
	Name string `xml:"name,attr"`
	Type string `xml:"type,attr"`
	Text string `xml:",chardata"`
}

type listedJob struct {
	Number  string   `xml:"JB_job_number"`
	State   string   `xml:"state"`
	Tasks   string   `xml:"tasks"`
	Owner   string   `xml:"JB_owner"`
	Project string   `xml:"JB_project"`
	Tickets int      `xml:"JB_override_tickets"`
	Started string   `xml:"JAT_start_time"`
	Queue   string   `xml:"queue_name"`
	Slots   int      `xml:"slots"`
	Queues  []string `xml:"hard_req_queue"`
	Masterq []string `xml:"master_hard_req_queue"`
	PE      struct {
		Name  string `xml:"name,attr"`
		Range string `xml:",chardata"`
	} `xml:"requested_pe"`
	Global []listedValue `xml:"hard_request"`
	Master []listedValue `xml:"master_hard_request"`
	Slave  []listedValue `xml:"slave_hard_request"`
}

func (j listedJob) job(complexes Complexes) Job {
	job := Job{Number: j.Number, State: j.State, Tasks: j.Tasks, Owner: j.Owner, Queues: j.Queues, MasterQueues: j.Masterq, PE: j.PE.Name}
	job.Project, job.Tickets = j.Project, j.Tickets
	job.SetRange(j.PE.Range)
	if j.Queue != "" {
		job.Queue, job.Started, job.Slots, job.MostSlots = j.Queue, ParseStamp(j.Started), j.Slots, j.Slots
	}
	for scope, requests := range [][]listedValue{GlobalScope: j.Global, MasterScope: j.Master, SlaveScope: j.Slave} {
		for _, r := range requests {
			resource := complexes.Resource(r.Name, r.Text)
			resource.Scope = Scope(scope)
			job.Resources = append(job.Resources, resource)
		}
	}
	return job
}

// ParseListing reads the output of qstat -r -xml, with or without -f.
func ParseListing(text string, complexes Complexes) (l Listing, err error) {
	var document struct {
		Waiting []listedJob `xml:"job_info>job_list"`
		Running []listedJob `xml:"queue_info>job_list"`
		Queues  []struct {
			Name    string        `xml:"name"`
			Values  []listedValue `xml:"resource"`
			Running []listedJob   `xml:"job_list"`
		} `xml:"queue_info>Queue-List"`
	}
	if err := newDecoder(text).Decode(&document); err != nil {
		return l, fmt.Errorf("qstat printed broken XML: %w", err)
	}
	l.Values, l.Queues = map[string]Object{}, len(document.Queues)
	for _, q := range document.Queues {
		for _, v := range q.Values {
			if strings.HasPrefix(v.Type, "q") || v.Name == RunTimeName {
				l.Values[q.Name] = append(l.Values[q.Name], Attribute{v.Name, v.Text})
			}
		}
		for _, j := range q.Running {
			j.Queue = q.Name
			document.Running = append(document.Running, j)
		}
	}
	for _, j := range document.Waiting {
		l.Waiting = append(l.Waiting, j.job(complexes))
	}
	for _, j := range document.Running {
		l.Running = append(l.Running, j.job(complexes))
	}
	hosts := map[string]string{} // the first of each job
	spread := map[string]bool{}
	for _, j := range l.Running {
		hosts[j.ID()] = cmp.Or(hosts[j.ID()], HostOf(j.Queue))
		spread[j.ID()] = spread[j.ID()] || hosts[j.ID()] != HostOf(j.Queue)
	}
	for i := range l.Running {
		l.Running[i].Elsewhere = spread[l.Running[i].ID()]
	}
	return l, nil
}
