package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Host is a simulated host, with its own fake library, sysfs, settings and state.
type Host struct {
	Dir   string
	t     testing.TB
	paths string // the settings that point into Dir
}

// NewHost lays out one of testdata/hosts, with the given lines added to its settings.
func NewHost(t testing.TB, name string, settings ...string) *Host {
	t.Helper()
	return NewHostIn(t, TempDir(t), name, settings...)
}

// NewHostIn is NewHost in a directory of the caller's choice.
func NewHostIn(t testing.TB, dir, name string, settings ...string) *Host {
	t.Helper()
	h := &Host{Dir: dir, t: t}
	h.simulate(filepath.Join(Root, "testdata/hosts", name), dir)
	h.paths = Read(h.Settings())
	h.Configure(settings...)
	return h
}

func (h *Host) simulate(args ...string) {
	h.t.Helper()
	Must(h.t, Command(h.t, filepath.Join(Root, "scripts/simulate.sh"), args...))
}

// Path returns a path in the host's directory.
func (h *Host) Path(name string) string { return filepath.Join(h.Dir, name) }

// Settings returns the path of the settings file.
func (h *Host) Settings() string { return h.Path("gpusensor.toml") }

// Configure replaces the lines that were added to the settings.
func (h *Host) Configure(settings ...string) {
	h.t.Helper()
	Write(h.t, h.Settings(), h.paths+strings.Join(settings, "\n")+"\n", 0o644)
}

var changesLayout = regexp.MustCompile(`^(pci|switches|uvm) |absent=|version=|name=`)

// Change adds a line to the host file.
func (h *Host) Change(line string) {
	h.t.Helper()
	Append(h.t, h.Path("host"), line+"\n")
	if changesLayout.MatchString(line) {
		h.simulate(h.Dir)
	}
}

// LogXid adds a record to the kernel's log. The kernel's own have a priority below 8.
func (h *Host) LogXid(priority, card, code int) {
	h.t.Helper()
	h.Log(priority, fmt.Sprintf("NVRM: Xid (PCI:0000:%02x:00): %d, pid=1", 0x1a+card, code))
}

// Log is LogXid for any text.
func (h *Host) Log(priority int, text string) {
	h.t.Helper()
	path := h.Path("dev/kmsg")
	Append(h.t, path, fmt.Sprintf("%d,%d,1000,-;%s\n", priority, strings.Count(Read(path), "\n"), text))
}

// Command prepares the binary to run on the host.
func (h *Host) Command(args ...string) *exec.Cmd {
	cmd := Command(h.t, Binary, args...)
	cmd.Env, cmd.Dir = append(cmd.Env, "GPUSENSOR_CONFIG="+h.Settings()), h.Dir
	return cmd
}

// Try runs the binary.
func (h *Host) Try(args ...string) Result {
	h.t.Helper()
	return Try(h.t, h.Command(args...))
}

// Run runs the binary, which has to succeed.
func (h *Host) Run(args ...string) string {
	h.t.Helper()
	return Must(h.t, h.Command(args...))
}

// Schedule makes the host's directory look like execd's, so that a sensor started there publishes.
func (h *Host) Schedule() *Host {
	require.NoError(h.t, os.MkdirAll(h.Path("active_jobs"), 0o755))
	return h
}

// Job lays out a running job as execd would, with a grant's JSON, and returns the function that ends it. Its shepherd is a real process.
func (h *Host) Job(id, owner, grant string) (end func()) {
	h.t.Helper()
	shepherd, dir := Process(h.t, "sge_shepherd"), h.Path("new-job")
	Write(h.t, dir+"/config", fmt.Sprintf("job_owner=%s\njob_name=train\nacct_project=none\ncwd=%s\nstderr_path=err.%s\n", owner, h.Dir, id), 0o644)
	Write(h.t, dir+"/gpusensor.grant", fmt.Sprintf(`{"version":1,"data":{%s,"shepherd":{"pid":%d}}}`, grant, shepherd.Pid), 0o644)
	require.NoError(h.t, os.Rename(dir, h.Schedule().Path("active_jobs/"+id)))
	return func() {
		require.NoError(h.t, errors.Join(shepherd.Kill(), os.RemoveAll(h.Path("active_jobs/"+id))))
	}
}

// UUID returns that of a simulated card.
func UUID(card int) string {
	return fmt.Sprintf("GPU-%08x-5151-4a4a-8b8b-%012x", 0xa0000000+0x01010101*card, card)
}
