//go:build bench

package bench

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// contender is a load sensor on plain blocking pipes, as under execd.
type contender struct {
	b       *testing.B
	pid     int
	in, out int
	buffer  []byte
}

func start(b *testing.B, cmd *exec.Cmd) *contender {
	var in, out [2]int
	require.NoError(b, syscall.Pipe2(in[:], syscall.O_CLOEXEC))
	require.NoError(b, syscall.Pipe2(out[:], syscall.O_CLOEXEC))
	stdin, stdout := os.NewFile(uintptr(in[0]), "stdin"), os.NewFile(uintptr(out[1]), "stdout")
	defer stdin.Close()
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	require.NoError(b, cmd.Start())
	b.Cleanup(func() { _, _, _, _ = cmd.Process.Kill(), cmd.Wait(), syscall.Close(in[1]), syscall.Close(out[0]) })
	return &contender{b, cmd.Process.Pid, in[1], out[0], make([]byte, 1<<18)}
}

// ask returns a report, and the time from the request to its last byte.
func (c *contender) ask() ([]byte, time.Duration) {
	began, size := time.Now(), 0
	_, err := syscall.Write(c.in, []byte{'\n'})
	for n := 1; err == nil && n > 0 && !bytes.HasSuffix(c.buffer[:size], []byte("\nend\n")); size += max(n, 0) {
		n, err = syscall.Read(c.out, c.buffer[size:])
	}
	took := time.Since(began)
	require.NoError(c.b, err)
	require.True(c.b, bytes.HasSuffix(c.buffer[:size], []byte("\nend\n")), "the sensor ended")
	return c.buffer[:size], took
}

func (c *contender) await(text string) *contender {
	rig.AwaitText(c.b, text, func() string {
		report, _ := c.ask()
		return string(report)
	})
	return c
}

func compile(b *testing.B, args ...string) string {
	program := filepath.Join(b.TempDir(), "program")
	rig.Must(b, rig.Command(b, "cc", append([]string{"-O2", "-o", program}, args...)...))
	return program
}

// peer starts the GPU sensor whose source comes with Debian's Grid Engine, compiled as it is.
func peer(b *testing.B, h *rig.Host) *contender {
	headers, err := exec.CommandContext(b.Context(), "go", "list", "-m", "-f", "{{.Dir}}/pkg/nvml", "github.com/NVIDIA/go-nvml").Output()
	require.NoError(b, err)
	source := filepath.Join(os.Getenv("TOOLS"), "gridengine/usr/share/gridengine/util/resources/loadsensors/gpu-loadsensor.c")
	program := compile(b, "-w", "-DHAVE_NVML=1", "-DHAVE_OPENCL=0", "-I"+strings.TrimSpace(string(headers)), source, h.Path("libnvidia-ml.so.1"))
	return start(b, rig.Command(b, program)).await("gpu.ndev")
}

func floor(b *testing.B, report []byte) *contender {
	path := filepath.Join(b.TempDir(), "report")
	rig.Write(b, path, string(report), 0o644)
	return start(b, rig.Command(b, compile(b, filepath.Join(rig.Root, "testdata/floor/floor.c")), path))
}

func pssMiB(pid int) float64 {
	return float64(rig.Family(pid, func(pid int) int { return rig.Figure(pid, "smaps_rollup", "Pss") })) / 1024
}

// alone gives a sensor its own copy of the binary. PSS would otherwise split the pages with other sensors in the run.
func alone(t testing.TB, h *rig.Host) *exec.Cmd {
	cmd := h.Command()
	cmd.Path = h.Path("gpusensor")
	rig.Write(t, cmd.Path, rig.Read(rig.Binary), 0o755)
	return cmd
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func micro(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func milli(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
