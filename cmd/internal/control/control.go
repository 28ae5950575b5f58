// Package control is how commands talk to the host's running sensor: one JSON request and one reply
// for each connection. Anyone may read the snapshot; the cell's admin user may have a job
// admitted; only root may change anything else.
package control

import (
	"crypto/sha256"
	"fmt"
	"net"
	"path/filepath"
	"syscall"
	"time"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
)

const (
	version  = 1
	fileName = "sensor.sock"
)

// A job's admission may wait ClearTime for a finished job's processes to leave a card, GuestTime for the jobs of a subordinate queue,
// and EvictionTime for those that manage has requeued, which is as much as the launcher's limit leaves.
const (
	ClearTime    = 5 * time.Second
	GuestTime    = 3 * time.Minute
	EvictionTime = 8 * time.Minute
)

// Kind says what a request is for.
type Kind string

// The kinds. All but Look are answered after a reading that began after they came.
const (
	Look    Kind = "look"
	Refresh Kind = "refresh"
	Clear   Kind = "clear"
	Pause   Kind = "pause"
	Admit   Kind = "admit"
)

// Request is what a command asks of the sensor. The keys are fixed, since a running sensor may be older than the binary.
type Request struct {
	Version int          `json:"version"`
	Kind    Kind         `json:"kind"`
	Cards   []string     `json:"cards,omitempty"` // the UUIDs or bus ids whose latches to clear
	Pause   *state.Pause `json:"pause,omitempty"` // nil to resume
	Job     *request.Job `json:"applicant,omitempty"`
}

// Reply has an error, or the field that suits the request.
type Reply struct {
	Error     string           `json:"error,omitempty"`
	Denied    bool             `json:"denied,omitempty"` // the error is that this user may not
	Published *state.Published `json:"published,omitempty"`
	Faults    []string         `json:"faults,omitempty"`   // what was cleared on each card; empty for none
	Granted   bool             `json:"granted,omitempty"`  // an admitted job has devices, and its grant is in its directory
	Invalid   bool             `json:"hopeless,omitempty"` // the error is that the job's request makes no sense
}

// abstractName is the socket's second address, which needs no disk. Anyone could take such a
// name first, so it only stands in for the one in run_dir, and clients check who is behind it.
func abstractName(run safefs.Dir) string {
	return fmt.Sprintf("@gpusensor-%x", sha256.Sum256([]byte(filepath.Clean(run.Path))))
}

// peer returns the effective user id at the other end.
func peer(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *syscall.Ucred
	if controlErr := raw.Control(func(fd uintptr) {
		credentials, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	}); controlErr != nil {
		return 0, controlErr
	}
	if err != nil {
		return 0, err
	}
	return int(credentials.Uid), nil
}
