package sge

import (
	"regexp"
	"slices"
	"strings"
)

// QuotaPrefix begins the names of the resource quota sets that setup owns, and ClosingPrefix those of them that make the site's limits hold.
const (
	QuotaPrefix   = "gpusensor_"
	ClosingPrefix = QuotaPrefix + "closed_"
)

// KeepsBook reports whether a set, or a rule of one, ties together the ways of booking a host's cards.
func KeepsBook(name string) bool { return IsOwnQuota(name) && !strings.HasPrefix(name, ClosingPrefix) }

// IsOwnQuota reports whether a set, or a rule of one, is setup's.
func IsOwnQuota(name string) bool { return strings.HasPrefix(name, QuotaPrefix) }

// Quota is a rule of a resource quota set, of which something is in use.
type Quota struct {
	Name string `xml:"name,attr"` // such as gpus_per_user/1
	// A rule with one of these holds only for some of a user's jobs.
	Hosts         []string `xml:"hosts"`
	OtherHosts    []string `xml:"xhosts"`
	Queues        []string `xml:"queues"`
	OtherQueues   []string `xml:"xqueues"`
	Projects      []string `xml:"projects"`
	OtherProjects []string `xml:"xprojects"`
	Parallel      []string `xml:"pes"`
	OtherParallel []string `xml:"xpes"`
	Limits        []struct {
		Name string `xml:"resource,attr"`
		Most string `xml:"limit,attr"`
		Used string `xml:"value,attr"`
	} `xml:"limit"`
}

// ForAllJobs reports whether the rule holds wherever and however its users' jobs run.
func (q Quota) ForAllJobs() bool {
	filters := slices.Concat(q.Hosts, q.OtherHosts, q.Queues, q.OtherQueues, q.Projects, q.OtherProjects, q.Parallel, q.OtherParallel)
	return len(filters) == 0
}

// MayCover is false if the rule names only other hosts.
func (q Quota) MayCover(host string) bool {
	return len(q.Hosts) == 0 || slices.ContainsFunc(q.Hosts, func(name string) bool { return strings.ContainsAny(name, "@*?[") || SameHost(name, host) })
}

// MayCoverQueue is false if the rule names only other queues.
func (q Quota) MayCoverQueue(queue string) bool {
	return len(q.Queues) == 0 || slices.ContainsFunc(q.Queues, func(name string) bool { return strings.ContainsAny(name, "*?[") || name == queue })
}

var quotaName = regexp.MustCompile(`in rule (?:"|&quot;)([^"&]+)`)

// ExceededQuotas returns the names of the rules that the scheduler's messages blame.
func ExceededQuotas(messages string) (names []string) {
	for _, match := range quotaName.FindAllStringSubmatch(messages, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ParseQuotas reads the output of qquota -xml.
func ParseQuotas(text string) []Quota {
	var document struct {
		Rules []Quota `xml:"qquota_rule"`
	}
	_ = newDecoder(text).Decode(&document) // it is only advice
	return document.Rules
}
