package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/sge"
	"gpusensor/sensor"
)

// Site is a cell as it was read at one time.
type Site struct {
	Common      string
	binaries    string // bootstrap's binary_path
	hasPatterns bool   // its reporting_params can have usage_patterns
	Values      Values
	Complexes   sge.Complexes
	Hosts       []*Host
	Confs       map[string]sge.Object
	Clients     []string     // the hosts that may run qstat
	Parallel    []sge.Object // the parallel environments
	queues      []string
	quotas      []sge.QuotaSet // the site's own
	global      sge.Object     // the complex_values of the host global
	Cron        Cron
	verdicts    map[string]verdict // by a script's command
	told        sge.Policy
	toldText    string // from which that was read
}

// Host is an execution host.
type Host struct {
	Name   string
	Conf   string // the name of its local configuration
	Load   sge.Object
	Fixed  sge.Object   // complex_values
	Queues []sge.Object // instances, with the values that hold on this host
}

// Status is empty until the sensor reports.
func (h *Host) Status() sensor.Status { return sensor.Status(h.Load.Get("gpu_status")) }

// Capacity returns the complex_values that the host's sensor asks for.
func (h *Host) Capacity() sge.Object {
	return sge.Capacity(h.Load)
}

// HasCards is false until the sensor reports.
func (h *Host) HasCards() bool { return h.Load.Get("gpu_host") == "1" }

// Lacks reports whether a host has neither a load value nor a fixed one.
func (h *Host) Lacks(name string) bool { return h.Load.Get(name) == "" && h.Fixed.Get(name) == "" }

// Thresholds returns a queue's load_thresholds or suspend_thresholds.
func Thresholds(queue sge.Object, key string) sge.Object {
	return sge.ParseList(strings.ReplaceAll(queue.Get(key), " ", ","), ",")
}

// ThresholdKeys are the attributes for Thresholds.
var ThresholdKeys = []string{"load_thresholds", "suspend_thresholds"}

// Down reports whether execd itself is not reporting.
func (h *Host) Down() bool { return h.Load.Get("load_avg") == "" }

// Assume takes changes for made, so that the next stage of a plan that is only printed follows from them.
func (s *Site) Assume(changes Values) {
	s.Complexes = s.complexesAfter(changes)
	for a, value := range changes {
		s.Values[a] = value
		if a.Kind == KindConf {
			s.Confs[a.Object] = s.Confs[a.Object].With(a.Key, value).With("", "")
		}
	}
}

// Find returns a host, or nil.
func (s *Site) Find(name string) *Host {
	if i := slices.IndexFunc(s.Hosts, func(h *Host) bool { return sge.SameHost(h.Name, name) }); i >= 0 {
		return s.Hosts[i]
	}
	return nil
}

// Choose returns the named hosts, or all if none is named.
func (s *Site) Choose(names []string) ([]*Host, error) {
	if len(names) == 0 {
		return s.Hosts, nil
	}
	var hosts []*Host
	for _, name := range names {
		h := s.Find(name)
		if h == nil {
			return nil, fmt.Errorf("%q is not an execution host (qconf -sel lists them)", name)
		}
		if !slices.Contains(hosts, h) {
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}

// Parameter returns the value that holds on a host: its own replaces the global one.
func (s *Site) Parameter(h *Host, key string) string {
	if own := s.Values[ConfAt(h.Conf, key)]; own != "" {
		return own
	}
	return s.Values[ConfAt(global, key)]
}

// MayRunQstat reports whether a host is a submit or an admin host.
func (s *Site) MayRunQstat(h *Host) bool {
	return slices.ContainsFunc(s.Clients, func(name string) bool { return sge.SameHost(name, h.Name) })
}

func hostNames(hosts []*Host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name
	}
	return names
}

// Having returns the hosts with a property.
func Having(hosts []*Host, property func(*Host) bool) []*Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return !property(h) })
}

// ListHosts names the first few.
func ListHosts(hosts []*Host) string {
	const most = 10
	if names := hostNames(hosts); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(hostNames(hosts), ", ")
}

// Unready reports whether a host has yet to say what cards it has.
func Unready(h *Host) bool { return h.Status() == "" || h.Status() == sensor.Starting }

// LoadInterval returns the longest time between a host's load reports.
func (s *Site) LoadInterval() time.Duration {
	longest := time.Second
	for _, h := range s.Hosts {
		longest = max(longest, sge.ParseTime(s.Parameter(h, reportKey)))
	}
	return longest
}
