// Package setup configures a cell for gpusensor, undoes that, and finds what is wrong with one.
//
// Everything that it may change is a value at an address. A plan is the difference between the
// values that are wanted and those that are there, and the record of what was there makes the undo.
package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
)

// kinds is in the order in which each may depend on the ones before.
var kinds = []kind{kindFile, kindComplex, kindHost, kindConf, kindQueue, kindScheduler}

const global = "global"

type address struct {
	Kind   kind   `json:"kind"`
	Object string `json:"object,omitempty"`
	Key    string `json:"key,omitempty"`
}

// values holds what is, or is to be, at each address. "" is nothing.
type values map[address]string

// site is a cell as it was read at one time.
type site struct {
	values    values
	complexes gridengine.Complexes
	hosts     []*host
	confs     map[string]gridengine.Object
	clients   []string // the hosts that may run qstat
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
	return gridengine.ParseList(h.load.Get("gpu_capacity"), ";")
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

func readSite(cell *gridengine.Cell) (*site, error) {
	s := &site{values: values{}}
	var err error
	if s.hosts, err = readHosts(cell); err != nil {
		return nil, err
	}
	for _, h := range s.hosts {
		s.add(kindHost, h.name, h.fixed)
	}
	for _, read := range []func(*gridengine.Cell) error{s.readConfs, s.readComplexes, s.readQueues, s.readRest} {
		if err := read(cell); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *site) add(k kind, object string, attributes gridengine.Object) {
	for _, a := range attributes {
		s.values[address{k, object, a.Name}] = a.Value
	}
}

func readHosts(cell *gridengine.Cell) (hosts []*host, err error) {
	names, err := cell.List("-sel")
	if err != nil {
		return nil, err
	}
	out, err := cell.Show("-se", names)
	for _, o := range gridengine.ParseObjects(out, "hostname") {
		hosts = append(hosts, &host{
			name: o.Get("hostname"), conf: o.Get("hostname"),
			load:  gridengine.ParseList(o.Get("load_values"), ","),
			fixed: gridengine.ParseList(o.Get("complex_values"), ","),
		})
	}
	return hosts, err
}

func (s *site) readConfs(cell *gridengine.Cell) error {
	names, err := cell.List("-sconfl")
	if err != nil {
		return err
	}
	out, err := cell.Show("-sconf", append(names, global))
	s.confs = gridengine.ParseConfigurations(out)
	for name, conf := range s.confs {
		s.add(kindConf, name, conf.With("", "defined"))
		if h := s.find(name); h != nil && name != global {
			h.conf = name
		}
	}
	return err
}

func (s *site) readComplexes(cell *gridengine.Cell) (err error) {
	s.complexes, err = readComplexes(cell)
	s.add(kindComplex, "", s.complexes.Rows)
	return err
}

func readComplexes(cell *gridengine.Cell) (gridengine.Complexes, error) {
	out, err := cell.Run("qconf", "-sc")
	if err != nil {
		return gridengine.Complexes{}, err
	}
	return gridengine.ParseComplexes(out)
}

func (s *site) readQueues(cell *gridengine.Cell) error {
	names, err := cell.List("-sql")
	if err != nil {
		return err
	}
	out, err := cell.Show("-sq", names)
	if err != nil {
		return err
	}
	for _, queue := range gridengine.ParseObjects(out, "qname") {
		for _, o := range gridengine.ParseOverrides(queue.Get("prolog")) {
			s.values[address{kindQueue, queue.Get("qname") + "@" + o.Name, "prolog"}] = o.Value
		}
	}
	if len(names) == 0 {
		return nil
	}
	out, err = cell.Run("qconf", "-sq", "*@*")
	if err != nil && strings.Contains(err.Error(), "No cluster queue or queue instance matches") {
		return nil
	}
	for _, instance := range gridengine.ParseObjects(out, "qname") {
		if h := s.find(instance.Get("hostname")); h != nil {
			h.queues = append(h.queues, instance)
		}
	}
	return err
}

func (s *site) readRest(cell *gridengine.Cell) error {
	for _, name := range []string{gridengine.SensorLauncher, gridengine.PrologLauncher} {
		data, err := os.ReadFile(filepath.Join(cell.Common, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.values[address{kindFile, "", name}] = string(data)
	}
	for _, option := range []string{"-sh", "-ss"} {
		names, err := cell.List(option)
		if err != nil {
			return err
		}
		s.clients = append(s.clients, names...)
	}
	out, err := cell.Run("qconf", "-ssconf")
	s.add(kindScheduler, "", gridengine.ParseObject(out))
	return err
}

// sameHost lets a short name stand for a full one.
func sameHost(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return strings.EqualFold(a, b[:len(a)]) && (len(a) == len(b) || b[len(a)] == '.' && !strings.Contains(a, "."))
}

func (s *site) find(name string) *host {
	if i := slices.IndexFunc(s.hosts, func(h *host) bool { return sameHost(h.name, name) }); i >= 0 {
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
	return slices.ContainsFunc(s.clients, func(name string) bool { return sameHost(name, h.name) })
}

func hostNames(hosts []*host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.name
	}
	return names
}
