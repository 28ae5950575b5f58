package rig

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Sensor is a running load sensor, seen from execd's side.
type Sensor struct {
	Cmd     *exec.Cmd
	Stdin   io.WriteCloser
	t       testing.TB
	replies *os.File
	buffer  []byte
}

// Start runs the sensor on the host.
func (h *Host) Start() *Sensor {
	h.t.Helper()
	return Start(h.t, h.Command())
}

// Start runs a load sensor. Its stdout is a socket that keeps writes apart, so a reply sent in two fails the test.
func Start(t testing.TB, cmd *exec.Cmd) *Sensor {
	t.Helper()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	require.NoError(t, syscall.SetNonblock(pair[0], true))
	theirs := os.NewFile(uintptr(pair[1]), "stdout")
	defer theirs.Close()

	s := &Sensor{Cmd: cmd, t: t, replies: os.NewFile(uintptr(pair[0]), "replies"), buffer: make([]byte, 1<<18)}
	cmd.Stdout = theirs
	s.Stdin, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
		_ = s.replies.Close()
	})
	return s
}

// Send writes to the sensor.
func (s *Sensor) Send(text string) {
	s.t.Helper()
	_, err := io.WriteString(s.Stdin, text)
	require.NoError(s.t, err)
}

// Receive returns one write of the sensor's, or nothing once it has closed its stdout. The next call reuses the bytes.
func (s *Sensor) Receive() []byte {
	s.t.Helper()
	require.NoError(s.t, s.replies.SetReadDeadline(time.Now().Add(Deadline)))
	n, err := s.replies.Read(s.buffer)
	if n == 0 {
		require.ErrorIs(s.t, err, io.EOF)
	}
	return s.buffer[:n]
}

// Report holds the name:value lines of a reply.
type Report []string

// Get returns a value, or "" if it was left out.
func (r Report) Get(name string) string {
	for _, line := range r {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return value
		}
	}
	return ""
}

// Has reports whether the report holds each name:value. An empty value asks for the name to be absent.
func (r Report) Has(values ...string) bool {
	return !slices.ContainsFunc(values, func(want string) bool {
		name, value, _ := strings.Cut(want, ":")
		return r.Get(name) != value
	})
}

var reportLine = regexp.MustCompile(`^[A-Za-z0-9.-]+:([A-Za-z0-9_.]+:[^\x00-\x1f\x7f,]{1,999})$`)

// Parse fails the test unless text is one well-formed report with every value that is promised always.
func Parse(t testing.TB, text string) (r Report) {
	t.Helper()
	body, begins := strings.CutPrefix(text, "begin\n")
	body, ends := strings.CutSuffix(body, "\nend\n")
	require.True(t, begins && ends, "not one whole report: %q", text)
	for line := range strings.SplitSeq(body, "\n") {
		match := reportLine.FindStringSubmatch(line)
		require.NotNil(t, match, "malformed line %q", line)
		r = append(r, match[1])
	}
	for _, name := range []string{"gpu_share", "gpu_total", "gpu_free", "gpu_host", "gpu_failed", "gpu_status", "gpu_score"} {
		require.NotEmpty(t, r.Get(name), "%s is missing from\n%s", name, text)
	}
	return r
}

// Ask requests a report.
func (s *Sensor) Ask() Report {
	s.t.Helper()
	s.Send("\n")
	return Parse(s.t, string(s.Receive()))
}

// Await asks until a report has the values.
func (s *Sensor) Await(values ...string) (r Report) {
	s.t.Helper()
	Await(s.t, fmt.Sprint(values), func() (bool, string) {
		r = s.Ask()
		return r.Has(values...), strings.Join(r, "\n")
	})
	return r
}

// Quit ends the sensor as execd does, and checks that it says no more and exits 0.
func (s *Sensor) Quit() {
	s.t.Helper()
	s.Send("quit\n")
	s.AwaitExit()
}

// AwaitExit checks that the sensor says no more and exits 0.
func (s *Sensor) AwaitExit() {
	s.t.Helper()
	require.Empty(s.t, string(s.Receive()))
	require.NoError(s.t, s.Cmd.Wait())
}

// Workers returns the sensor's child processes.
func (s *Sensor) Workers() []int { return Children(s.Cmd.Process.Pid) }

// PID returns the sensor's process id, as in a path.
func (s *Sensor) PID() string { return fmt.Sprint(s.Cmd.Process.Pid) }
