package setup

import (
	"cmp"
	"errors"
	"io"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
)

// Follow sets up some hosts by the choices of the last run, as far as that goes without a wait, and reports whether it has changed anything.
// Its caller holds the cell's lock.
func Follow(cell *sge.Cell, hosts []string) (changed bool, err error) {
	r, err := begin(&realCell{cell, io.Discard, plan.CronDir}, plan.Options{Apply: true, Hosts: hosts})
	if err != nil {
		return false, err
	}
	if err = r.follow(); errors.Is(err, errNotYet) {
		err = nil
	}
	return r.changed, err
}

func (r *run) follow() error {
	r.unattended, r.Binary = true, r.VariableIn(sge.SensorLauncher, "sensor")
	if r.Binary == "" {
		return errors.New("the sensor's launcher is missing: run " + plan.ApplyCommand)
	}
	if err := cmp.Or(r.LoadSettings(), r.CheckPaths(r.Binary), r.awaitEdit()); err != nil {
		return err
	}
	hosts, err := r.Site.Choose(r.Hosts)
	if err != nil {
		return err
	}
	// A host that setup would stop at holds up no other.
	var stopped error
	r.Hosts = nil
	for _, h := range hosts {
		if err := r.ForeseeHosts([]*plan.Host{h}); err != nil {
			stopped = cmp.Or(stopped, err)
		} else {
			r.Hosts = append(r.Hosts, h.Name)
		}
	}
	if len(r.Hosts) == 0 {
		return stopped
	}
	if _, err = r.rehearse(); err == nil {
		err = r.stages()
	}
	if err == nil {
		_, err = r.finish()
	}
	return cmp.Or(stopped, err)
}
