package setup

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"gpusensor/cmd/internal/gridengine"
)

func readSite(cell *gridengine.Cell) (*site, error) {
	s := &site{common: cell.Common, values: values{}, setsDevices: map[string]bool{}}
	var err error
	if s.hosts, err = readHosts(cell); err != nil {
		return nil, err
	}
	for _, h := range s.hosts {
		s.add(kindHost, h.name, h.fixed)
	}
	for _, read := range []func(*gridengine.Cell) error{s.readConfs, s.readComplexes, s.readQueues, s.readFiles, s.readRequests, s.readParallel, s.readFork, s.readRest} {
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
	found, err := cell.ExecHosts(names)
	for _, h := range found {
		hosts = append(hosts, &host{name: h.Name, conf: h.Name, load: h.Load, fixed: h.Fixed})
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
	s.complexes, err = cell.Complexes()
	s.add(kindComplex, "", s.complexes.Rows)
	return err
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

func (s *site) readFiles(*gridengine.Cell) error {
	shepherds, _ := filepath.Glob(s.path(gridengine.ShepherdLauncher) + "*")
	for _, path := range append(shepherds, s.sensorPath(), s.path(gridengine.PrologLauncher), s.path(gridengine.JSVLauncher), s.path(gridengine.CopyFile)) {
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.values[fileAt(strings.TrimPrefix(path, s.common+"/"))] = string(data)
	}
	for _, h := range s.hosts {
		for _, prolog := range s.prologs(h) {
			program := s.programOf(prolog.Value)
			if _, seen := s.setsDevices[program]; !seen && filepath.IsAbs(program) {
				s.setsDevices[program] = mentions(program, "CUDA_VISIBLE_DEVICES")
			}
		}
	}

	bootstrap, err := os.ReadFile(s.path("bootstrap"))
	s.binaries = gridengine.ParseObject(string(bootstrap)).Get("binary_path")
	return err
}

// mentions looks at the start of a file, if this host has it.
func mentions(path, word string) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, 1<<20))
	return bytes.Contains(data, []byte(word))
}

func (s *site) readParallel(cell *gridengine.Cell) error {
	names, err := cell.List("-spl")
	if err != nil {
		return err
	}
	out, err := cell.Show("-sp", names)
	s.parallel = gridengine.ParseObjects(out, "pe_name")
	return err
}

func (s *site) readRest(cell *gridengine.Cell) (err error) {
	s.quotas, _ = cell.Run("qconf", "-srqs") // which fails if there is none
	if s.clients, err = cell.Clients(); err != nil {
		return err
	}
	out, err := cell.Run("qconf", "-ssconf")
	s.add(kindScheduler, "", gridengine.ParseObject(out))
	return err
}
