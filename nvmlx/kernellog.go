package nvmlx

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/sensor"
)

const (
	// maxLogRecord is the kernel's own limit.
	maxLogRecord = 8192
	// maxLogReads bounds one look, so that a flood of messages cannot hold the sensor. The next look goes on.
	maxLogReads   = 100_000
	maxLoggedXids = 16 * sensor.MaxCards
)

// A record is "priority,sequence,microseconds,flags;text". The kernel gives what a user writes a priority of 8 or more.
// Behind the address may stand a MIG instance. A process chooses its own name, of up to 15 bytes, so the message begins behind that.
var xidRecord = regexp.MustCompile(`^[0-7],(\d{1,18}),(\d{1,15})[^;]*;(?:NVRM: |(?:nvidia-nvswitch\d*: )?(S))Xid ` +
	`\((?:PCI:)?([[:xdigit:]]+:[[:xdigit:]]{2}:[[:xdigit:]]{2})[^)]*\): (\d{1,5})\b(?:, pid=[^,]*, name=(?:(?:\\x..|.){0,15},|.*))?(.*)`)

var severityMark = regexp.MustCompile(`(?i)\b(non[- ]?)?fatal\b`)

// KernelLog finds the Xids in the kernel's log, or in a plain file of its records. The worst of them never arrive
// as NVML events, and the log also holds those from before a sensor started. The zero value is ready.
type KernelLog struct {
	file    *os.File
	info    os.FileInfo
	offset  int64
	partial []byte // of a plain file's last line
	xids    []sensor.LoggedXid
}

// Xids returns all that has been logged so far, and never waits. A missing log is no error. trusted may refuse its path.
func (l *KernelLog) Xids(trusted func(path string) error, sysfsRoot string) ([]sensor.LoggedXid, error) {
	backlog, err := l.open(trusted, filepath.Join(sysfsRoot, "dev/kmsg"))
	if err == nil {
		err = l.read(backlog)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = nil
	}
	return slices.Clone(l.xids), err
}

// Close lets go of the log.
func (l *KernelLog) Close() { _ = l.file.Close() }

// open reports whether the log is read from its start.
func (l *KernelLog) open(trusted func(path string) error, path string) (bool, error) {
	info, err := os.Stat(path)
	if err != nil {
		return false, err
	}
	if l.file != nil && os.SameFile(info, l.info) && (!info.Mode().IsRegular() || info.Size() >= l.offset) {
		return false, nil
	}
	if err := trusted(path); err != nil {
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

func (l *KernelLog) read(backlog bool) error {
	raw, err := l.file.SyscallConn() // os.File would wait for the next record
	if err != nil {
		return err
	}
	buffer := make([]byte, maxLogRecord)
	for range maxLogReads {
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
		l.partial = last[:min(len(last), maxLogRecord)]
	}
	return nil
}

func (l *KernelLog) note(line []byte, backlog bool) {
	x, sinceBoot, ok := parseXidRecord(line)
	if !ok {
		return
	}
	// The log's clock drifts from the others over months, so it dates only what was there before.
	x.Time = time.Now()
	if backlog {
		x.Time = x.Time.Add(-max(uptime()-sinceBoot, 0))
	}
	switch i := slices.IndexFunc(l.xids, func(known sensor.LoggedXid) bool {
		return known.Slot == x.Slot && known.Switch == x.Switch && known.Code == x.Code && known.Severity == x.Severity
	}); {
	case i < 0 && len(l.xids) < maxLoggedXids:
		l.xids = append(l.xids, x)
	case i >= 0 && x.Sequence > l.xids[i].Sequence:
		x.Count += l.xids[i].Count
		l.xids[i] = x
	}
}

func parseXidRecord(line []byte) (x sensor.LoggedXid, sinceBoot time.Duration, ok bool) {
	match := xidRecord.FindSubmatch(line)
	if match == nil {
		return x, 0, false
	}
	// The pattern admits only numbers that fit.
	x.Sequence, _ = strconv.ParseUint(string(match[1]), 10, 64)
	micros, _ := strconv.ParseInt(string(match[2]), 10, 64)
	x.Code, _ = strconv.Atoi(string(match[5]))
	x.Slot, x.Count = sensor.CanonicalBusID(string(match[4])), 1
	switch mark := severityMark.FindSubmatch(match[6]); {
	case mark == nil:
	case mark[1] == nil:
		x.Severity = sensor.Fatal
	default:
		x.Severity = sensor.Nonfatal
	}
	if match[3] != nil {
		x.Switch = x.Slot + ".0"
	}
	// A switch's unmarked records are the details of the one before.
	return x, time.Duration(micros) * time.Microsecond, x.Switch == "" || x.Severity != sensor.Unmarked
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // which cannot fail
	return time.Duration(now.Nano())
}
