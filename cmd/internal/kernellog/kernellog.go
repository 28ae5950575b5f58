// Package kernellog finds the Xids in the kernel's log. The worst of them never arrive as NVML
// events, and the log also holds those from before a sensor started.
package kernellog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/cmd/internal/store"
	"gpusensor/sensor"
)

const (
	// maxRecord is the kernel's own limit.
	maxRecord = 8192
	// maxReads bounds one look, so that a flood of messages cannot hold the sensor. The next look goes on.
	maxReads = 100_000
	maxKinds = 16 * sensor.MaxCards
)

// A record is "priority,sequence,microseconds,flags;text". The kernel gives what a user writes a
// priority of 8 or more. Behind the address may stand a MIG instance.
var xidRecord = regexp.MustCompile(`^[0-7],(\d{1,18}),(\d{1,15})[^;]*;NVRM: Xid \((?:PCI:)?([[:xdigit:]]+:[[:xdigit:]]{2}:[[:xdigit:]]{2})[^)]*\): (\d{1,4})\b`)

// Log follows the kernel's log, or a plain file of its records. The zero value is ready.
type Log struct {
	file    *os.File
	info    os.FileInfo
	offset  int64
	partial []byte // of a plain file's last line
	xids    []sensor.LoggedXid
}

// Xids returns all that has been logged so far, and never waits. A missing log is no error.
func (l *Log) Xids(trust store.Trust, sysfsRoot string) ([]sensor.LoggedXid, error) {
	backlog, err := l.open(trust, filepath.Join(sysfsRoot, "dev/kmsg"))
	if err == nil {
		err = l.read(backlog)
	}
	if store.Absent(err) {
		err = nil
	}
	return slices.Clone(l.xids), err
}

// Close lets go of the log.
func (l *Log) Close() { _ = l.file.Close() }

// open reports whether the log is read from its start.
func (l *Log) open(trust store.Trust, path string) (bool, error) {
	info, err := os.Stat(path)
	if err != nil {
		return false, err
	}
	if l.file != nil && os.SameFile(info, l.info) && (!info.Mode().IsRegular() || info.Size() >= l.offset) {
		return false, nil
	}
	if err := trust.Check(path); err != nil {
		return false, err
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false, err
	}
	l.Close()
	l.file, l.info, l.offset, l.partial = f, info, 0, nil
	return true, nil
}

func (l *Log) read(backlog bool) error {
	raw, err := l.file.SyscallConn() // os.File would wait for the next record
	if err != nil {
		return err
	}
	buffer := make([]byte, maxRecord)
	for range maxReads {
		var n int
		var readErr error
		if err := raw.Control(func(fd uintptr) { n, readErr = syscall.Read(int(fd), buffer) }); err != nil {
			return err
		}
		switch {
		case errors.Is(readErr, syscall.EPIPE), errors.Is(readErr, syscall.EINTR): // records were overwritten; it goes on with the oldest
			continue
		case errors.Is(readErr, syscall.EAGAIN), n == 0:
			return nil
		case readErr != nil:
			return &os.PathError{Op: "read", Path: l.file.Name(), Err: readErr}
		}
		l.offset += int64(n)
		lines := bytes.Split(append(l.partial, buffer[:n]...), []byte("\n"))
		for _, line := range lines[:len(lines)-1] {
			l.note(line, backlog)
		}
		last := lines[len(lines)-1]
		l.partial = last[:min(len(last), maxRecord)]
	}
	return nil
}

func (l *Log) note(line []byte, backlog bool) {
	x, sinceBoot, ok := parse(line)
	if !ok {
		return
	}
	// The log's clock drifts from the others over months, so it dates only what was there before.
	x.Time = time.Now()
	if backlog {
		x.Time = x.Time.Add(-max(uptime()-sinceBoot, 0))
	}
	switch i := slices.IndexFunc(l.xids, func(known sensor.LoggedXid) bool { return known.Slot == x.Slot && known.Code == x.Code }); {
	case i < 0 && len(l.xids) < maxKinds:
		l.xids = append(l.xids, x)
	case i >= 0 && x.Sequence > l.xids[i].Sequence:
		x.Count += l.xids[i].Count
		l.xids[i] = x
	}
}

func parse(line []byte) (x sensor.LoggedXid, sinceBoot time.Duration, ok bool) {
	match := xidRecord.FindSubmatch(line)
	if match == nil {
		return x, 0, false
	}
	// The pattern admits only numbers that fit.
	x.Sequence, _ = strconv.ParseUint(string(match[1]), 10, 64)
	micros, _ := strconv.ParseInt(string(match[2]), 10, 64)
	x.Code, _ = strconv.Atoi(string(match[4]))
	x.Slot, x.Count = sensor.CanonicalBusID(string(match[3])), 1
	return x, time.Duration(micros) * time.Microsecond, true
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // which cannot fail
	return time.Duration(now.Nano())
}
