// Package socket is how commands talk to the host's running sensor: one JSON request and one reply
// for each connection. Anyone may read the snapshot; the cell's admin user may have a job
// admitted; only root may change anything else.
package socket

import (
	"crypto/sha256"
	"fmt"
	"net"
	"path/filepath"
	"syscall"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/store"
	"gpusensor/sensor"
)

const (
	version  = 1
	fileName = "sensor.sock"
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

// Request is what a command asks of the sensor.
type Request struct {
	Version   int          `json:"version"`
	Kind      Kind         `json:"kind"`
	Cards     []string     `json:"cards,omitempty"` // the UUIDs or bus ids whose latches to clear
	Pause     *store.Pause `json:"pause,omitempty"` // nil to resume
	Applicant *Applicant   `json:"applicant,omitempty"`
}

// Applicant is a job, or a task of one, that is about to start.
type Applicant struct {
	Task      string                `json:"task"` // its directory below active_jobs
	Resources []gridengine.Resource `json:"resources,omitempty"`
	Info      sensor.JobInfo        `json:"info,omitzero"`
	Slots     int                   `json:"slots,omitempty"`     // on this host
	Remote    bool                  `json:"remote,omitempty"`    // its script runs on another host
	Spread    bool                  `json:"spread,omitempty"`    // it has slots on several hosts
	HasHGR    bool                  `json:"has_hgr,omitempty"`   // the scheduler sets SGE_HGR_<consumable>
	IDs       gridengine.Map        `json:"ids,omitempty"`       // granted on this host, if the consumable is an RSMAP
	TakenIDs  gridengine.Map        `json:"taken_ids,omitempty"` // granted here to jobs that started before assignment was on
	Trouble   string                `json:"trouble,omitempty"`   // why its requests are not known
}

// Reply has an error, or the field that suits the request.
type Reply struct {
	Error     string           `json:"error,omitempty"`
	Denied    bool             `json:"denied,omitempty"` // the error is that this user may not
	Published *store.Published `json:"published,omitempty"`
	Faults    []string         `json:"faults,omitempty"`   // what was cleared on each card; empty for none
	Granted   bool             `json:"granted,omitempty"`  // an admitted job has devices, and its grant is in its directory
	Hopeless  bool             `json:"hopeless,omitempty"` // the error is that the job's request makes no sense
}

// abstractName is the socket's second address, which needs no disk. Anyone could take such a
// name first, so it only stands in for the one in run_dir, and clients check who is behind it.
func abstractName(run store.Dir) string {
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
