package drain

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

const (
	global = "global"
	// lease is how long a lock must stay the same for its holder to count as dead.
	lease    = 15 * time.Second
	lockWait = 8 * lease
	retry    = 100 * time.Millisecond
)

// Locked runs a change to one host's complex_values while no other gpusensor in the cell does. qconf cannot
// change a value only if it is still the same, but it can add one only if there is none, so the lock is a
// value on the host "global". change must call held just before it writes.
func Locked(cell *sge.Cell, change func(held func() error) error) error {
	token := rand.Text()
	began, err := lock(cell, token)
	if err != nil {
		return err
	}
	held := func() error {
		if time.Since(began) > lease/2 {
			return errors.New("qmaster is too slow for the change to be safe: try again")
		}
		return nil
	}
	err = change(held)
	if holder, _ := valueOf(cell, global, loadvalue.LockName); holder == token {
		_ = cell.SetValue(global, loadvalue.LockName, "") // if this fails, the next manager takes the lock over
	}
	return err
}

// lock returns a time from before it took the lock.
func lock(cell *sge.Cell, token string) (time.Time, error) {
	var holder string
	var heldSince time.Time
	for deadline := time.Now().Add(lockWait); time.Now().Before(deadline); time.Sleep(retry) {
		began, takeOver := time.Now(), holder != "" && time.Since(heldSince) > lease
		if takeOver {
			if err := cell.SetValue(global, loadvalue.LockName, token); err != nil {
				return began, err
			}
			time.Sleep(20 * retry) // if several managers take it over together, the last to write wins
		} else if _, err := cell.Run("qconf", "-aattr", "exechost", "complex_values", loadvalue.LockName+"="+token, global); err != nil {
			return began, err
		}
		now, err := valueOf(cell, global, loadvalue.LockName)
		if err != nil || now == token {
			return began, err
		}
		if now != holder {
			holder, heldSince = now, time.Now()
		}
	}
	return time.Time{}, fmt.Errorf("other managers have been changing drains for %v: try again", lockWait)
}

func valueOf(cell *sge.Cell, host, name string) (string, error) {
	h, err := cell.ExecHost(host)
	return h.Fixed.Get(name), err
}
