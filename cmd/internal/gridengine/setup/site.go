// Package setup configures a cell for gpusensor, undoes that, and finds what is wrong with one.
//
// Everything that it may change is a value at an address. A plan is the difference between the
// values that are wanted and those that are there, and the record of what was there makes the undo.
package setup

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/sensor"
)

type kind string

const (
	kindFile      kind = "file"      // Key is a path in the common directory
	kindComplex   kind = "complex"   // Key is its name
	kindHost      kind = "host"      // Key is a name in the host's complex_values
	kindConf      kind = "conf"      // Object is a host or "global"; with no Key, whether the configuration exists
	kindQueue     kind = "queue"     // Object is queue@host
	kindScheduler kind = "scheduler" // Key is a parameter
	kindRequest   kind = "request"   // a line in sge_request
)

// kinds is in the order in which each may depend on the ones before.
var kinds = []kind{kindFile, kindComplex, kindHost, kindConf, kindQueue, kindScheduler, kindRequest}

const global = "global"

type address struct {
	Kind   kind   `json:"kind"`
	Object string `json:"object,omitempty"`
	Key    string `json:"key,omitempty"`
}

// values holds what is, or is to be, at each address. "" is nothing.
type values map[address]string

func (v values) removes(a address) bool {
	value, planned := v[a]
	return planned && value == ""
}

// site is a cell as it was read at one time.
type site struct {
	common      string
	binaries    string // bootstrap's binary_path
	hasPatterns bool   // its reporting_params can have usage_patterns
	values      values
	complexes   gridengine.Complexes
	hosts       []*host
	confs       map[string]gridengine.Object
	clients     []string            // the hosts that may run qstat
	parallel    []gridengine.Object // the parallel environments
	quotas      string              // as qconf prints them
	setsDevices map[string]bool     // by the path of a prolog
}

type host struct {
	name   string
	conf   string // the name of its local configuration
	load   gridengine.Object
	fixed  gridengine.Object   // complex_values
	queues []gridengine.Object // instances, with the values that hold on this host
}

func (h *host) status() sensor.Status { return sensor.Status(h.load.Get("gpu_status")) }

// capacity returns the complex_values that the host's sensor asks for.
func (h *host) capacity() gridengine.Object {
	return gridengine.ParseCapacity(h.load.Get("gpu_capacity"))
}

func (h *host) hasCards() bool { return h.load.Get("gpu_host") == "1" }

func (h *host) lacks(name string) bool { return h.load.Get(name) == "" && h.fixed.Get(name) == "" }

// thresholds returns a queue's load_thresholds or suspend_thresholds.
func thresholds(queue gridengine.Object, key string) gridengine.Object {
	return gridengine.ParseList(strings.ReplaceAll(queue.Get(key), " ", ","), ",")
}

var thresholdKeys = []string{"load_thresholds", "suspend_thresholds"}

// down reports whether execd itself is not reporting.
func (h *host) down() bool { return h.load.Get("load_avg") == "" }

// assume takes changes for made, so that the next stage of a plan that is only printed follows from them.
func (s *site) assume(changes values) {
	s.complexes = s.complexesAfter(changes)
	for a, value := range changes {
		s.values[a] = value
		if a.Kind == kindConf {
			s.confs[a.Object] = s.confs[a.Object].With(a.Key, value).With("", "")
		}
	}
}

func (s *site) find(name string) *host {
	if i := slices.IndexFunc(s.hosts, func(h *host) bool { return gridengine.SameHost(h.name, name) }); i >= 0 {
		return s.hosts[i]
	}
	return nil
}

// choose returns the named hosts, or all if none is named.
func (s *site) choose(names []string) ([]*host, error) {
	if len(names) == 0 {
		return s.hosts, nil
	}
	var hosts []*host
	for _, name := range names {
		h := s.find(name)
		if h == nil {
			return nil, fmt.Errorf("%q is not an execution host (qconf -sel lists them)", name)
		}
		if !slices.Contains(hosts, h) {
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}

// parameter returns the value that holds on a host: its own replaces the global one.
func (s *site) parameter(h *host, key string) string {
	if own := s.values[address{kindConf, h.conf, key}]; own != "" {
		return own
	}
	return s.values[address{kindConf, global, key}]
}

func (s *site) mayRunQstat(h *host) bool {
	return slices.ContainsFunc(s.clients, func(name string) bool { return gridengine.SameHost(name, h.name) })
}

func hostNames(hosts []*host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.name
	}
	return names
}
