package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"syscall"
	"time"

	"gpusensor/cmd/internal/safefs"
)

const (
	maxReply  = 16 << 20
	retryTime = 10 * time.Millisecond
)

// ErrNoSensor says that nothing listens.
var ErrNoSensor = errors.New("the sensor is not running")

// Ask sends a request to the sensor that uses this run_dir, and waits for the reply until the time is up.
func Ask(run safefs.Dir, req Request, timeout time.Duration) (reply Reply, err error) {
	req.Version = version
	deadline := time.Now().Add(timeout)
	for {
		reply, err = exchange(run, req, deadline)
		// Either the sensor had no room for the connection, or it has just ended. Every request can be repeated.
		crowded := errors.Is(err, syscall.EAGAIN) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
		if !crowded || time.Until(deadline) < retryTime {
			break
		}
		time.Sleep(retryTime)
	}
	switch {
	case errors.Is(err, ErrNoSensor):
		return reply, err
	case err != nil:
		return reply, fmt.Errorf("the sensor has not answered within %v: %w", timeout, err)
	case reply.Denied:
		return reply, fs.ErrPermission
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

func exchange(run safefs.Dir, req Request, deadline time.Time) (reply Reply, err error) {
	conn, err := dial(run.Trust, run.Join(fileName))
	if errors.Is(err, ErrNoSensor) {
		conn, err = dial(run.Trust, abstractName(run))
	}
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	if err := errors.Join(conn.SetDeadline(deadline), json.NewEncoder(conn).Encode(req)); err != nil {
		return reply, err
	}
	return reply, json.NewDecoder(io.LimitReader(conn, maxReply)).Decode(&reply)
}

func dial(trust safefs.Trust, address string) (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address, Net: "unix"})
	if errors.Is(err, syscall.EAGAIN) {
		return nil, err
	}
	if err != nil {
		return nil, ErrNoSensor
	}
	if uid, err := peer(conn); err != nil || !trust.Accepts(uid) {
		_ = conn.Close()
		return nil, ErrNoSensor
	}
	return conn, nil
}
