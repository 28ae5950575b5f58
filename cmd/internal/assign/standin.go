package assign

import (
	"context"
	"errors"
	"time"

	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/socket"
	"gpusensor/cmd/internal/store"
	"gpusensor/sensor"
)

// standIn grants in place of a sensor of version 0.1, which cannot. Such a sensor runs on after
// its binary has been replaced, until execd restarts it. The files are the ones that it knows.
type standIn struct {
	host *local.Host
	task spool.Task
}

func (s standIn) ask(a socket.Applicant) (reply socket.Reply, err error) {
	if a.Trouble != "" {
		return reply, s.markRefusal(a.Trouble)
	}
	w, err := Interpret(a, s.host.Settings, s.host.Latest.Snapshot.Offer)
	if err != nil || w.Empty() {
		return socket.Reply{Hopeless: err != nil}, err
	}
	for deadline := time.Now().Add(ClearTime); ; time.Sleep(ClearTime / 20) {
		if err = s.grant(w); err == nil {
			return socket.Reply{Granted: true}, nil
		}
		if unmet, _ := errors.AsType[Unmet](err); !unmet.MayClear || time.Now().After(deadline) {
			return reply, errors.Join(err, s.markRefusal(""))
		}
	}
}

func (s standIn) grant(w Wish) error {
	// The driver is read outside the lock, which a hang would otherwise hold.
	reading := s.host.ProbeBehind([2]string{s.task.Spool.Join("gpusensor.probe")})
	lock, err := s.host.Trust.OpenLock(s.task.Spool.Join("gpusensor.lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	ctx, cancel := context.WithTimeout(context.Background(), s.host.Timeout)
	defer cancel()
	if err := store.Lock(ctx, lock); err != nil {
		return err
	}
	settings := s.host.Settings
	settings.Fence = false // a prolog cannot raise a fence
	err = Grant(s.task, w, s.host.Decide(reading), settings)
	// A new sensor takes no lock. If the old one has ended, the new one may have missed this grant.
	if err == nil && !proc.Exists(s.host.Latest.PID) {
		err = errors.New("the sensor is being restarted")
	}
	return err
}

func (s standIn) markRefusal(trouble string) error {
	return store.SaveUntilReboot(s.task.Spool, "gpusensor.refused", sensor.Refusal{Time: time.Now(), Trouble: trouble})
}
