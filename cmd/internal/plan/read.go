package plan

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gpusensor/cmd/internal/sge"
)

// ReadSite reads a cell, and this host's entry for it in cronDir.
func ReadSite(cell *sge.Cell, cronDir string) (*Site, error) {
	s := &Site{Common: cell.Common, Values: Values{}, binaries: sge.BinaryPath(cell.Common)}
	var err error
	if s.Hosts, err = ReadHosts(cell); err != nil {
		return nil, err
	}
	for _, h := range s.Hosts {
		s.add(KindHost, h.Name, h.Fixed)
	}
	for _, read := range []func(*sge.Cell) error{s.readConfs, s.readComplexes, s.readQueues, s.readFiles, s.readRequests, s.readParallel, s.readScripts, s.readFork, s.readQuotas, s.readRest} {
		if err := read(cell); err != nil {
			return nil, err
		}
	}
	return s, s.readCron(cell, cronDir)
}

func (s *Site) add(k Kind, object string, attributes sge.Object) {
	for _, a := range attributes {
		s.Values[Address{k, object, a.Name}] = a.Value
	}
}

// ReadHosts reads the hosts alone, which is enough to wait for their reports.
func ReadHosts(cell *sge.Cell) (hosts []*Host, err error) {
	names, err := cell.List("-sel")
	if err != nil {
		return nil, err
	}
	found, err := cell.ExecHosts(names)
	for _, h := range found {
		hosts = append(hosts, &Host{Name: h.Name, Conf: h.Name, Load: h.Load, Fixed: h.Fixed})
	}
	return hosts, err
}

func (s *Site) readConfs(cell *sge.Cell) error {
	names, err := cell.List("-sconfl")
	if err != nil {
		return err
	}
	out, err := cell.Show("-sconf", append(names, global))
	s.Confs = sge.ParseConfigurations(out)
	for name, conf := range s.Confs {
		s.add(KindConf, name, conf.With("", "defined"))
		if h := s.Find(name); h != nil && name != global {
			h.Conf = name
		}
	}
	return err
}

func (s *Site) readComplexes(cell *sge.Cell) (err error) {
	s.Complexes, err = cell.Complexes()
	s.add(KindComplex, "", s.Complexes.Rows)
	return err
}

func (s *Site) readQueues(cell *sge.Cell) error {
	names, err := cell.List("-sql")
	if err != nil {
		return err
	}
	s.queues = names
	out, err := cell.Show("-sq", names)
	if err != nil {
		return err
	}
	for _, queue := range sge.ParseObjects(out, "qname") {
		for _, o := range sge.ParseOverrides(queue.Get("prolog")) {
			s.Values[Address{KindQueue, queue.Get("qname") + "@" + o.Name, "prolog"}] = o.Value
		}
	}
	if len(names) == 0 {
		return nil
	}
	out, err = cell.Run("qconf", "-sq", "*@*")
	if err != nil && strings.Contains(err.Error(), "No cluster queue or queue instance matches") {
		return nil
	}
	for _, instance := range sge.ParseObjects(out, "qname") {
		if h := s.Find(instance.Get("hostname")); h != nil {
			h.Queues = append(h.Queues, instance)
		}
	}
	return err
}

func (s *Site) readFiles(*sge.Cell) error {
	shepherds, _ := filepath.Glob(s.Path(sge.ShepherdLauncher) + "*")
	for _, path := range append(shepherds, s.SensorPath(), s.Path(sge.PrologLauncher), s.Path(sge.JSVLauncher), s.Path(sge.ManageLauncher), s.Path(sge.CopyFile)) {
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.Values[FileAt(strings.TrimPrefix(path, s.Common+"/"))] = string(data)
	}
	return nil
}

func (s *Site) readParallel(cell *sge.Cell) error {
	names, err := cell.List("-spl")
	if err != nil {
		return err
	}
	out, err := cell.Show("-sp", names)
	s.Parallel = sge.ParseObjects(out, "pe_name")
	return err
}

func (s *Site) readRest(cell *sge.Cell) (err error) {
	if s.Clients, err = cell.Clients(); err != nil {
		return err
	}
	wide, err := cell.ExecHost(global)
	if s.global = wide.Fixed; err != nil {
		return err
	}
	out, err := cell.Run("qconf", "-ssconf")
	s.add(KindScheduler, "", sge.ParseObject(out))
	return err
}
