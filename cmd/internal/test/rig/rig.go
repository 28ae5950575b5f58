// Package rig runs the real binary on simulated hosts. Only tests and benchmarks import it.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Deadline is for anything that should happen soon. It is long so that a busy machine fails no test.
const Deadline = 2 * time.Minute

// Set by Main.
var (
	Root   string // of the repository
	Binary string
	Fakes  string // the directory of the fake libraries
)

// Main builds the binary, with the race detector if the tests have it, and the fake library. Then it runs the tests.
func Main(m *testing.M) { run(m, true) }

// MainWithoutBinary is Main for tests that need only the fake library.
func MainWithoutBinary(m *testing.M) { run(m, false) }

func run(m *testing.M, withBinary bool) {
	dir, err := os.MkdirTemp("", "gpusensor-build-")
	if err == nil {
		err = build(dir, withBinary)
	}
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}
	reports, _ := filepath.Glob(filepath.Join(dir, "race", "*"))
	for _, path := range reports {
		report, _ := os.ReadFile(path)
		fmt.Fprintf(os.Stderr, "FAIL: the binary had a data race\n%s", report)
		status = 1
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

func build(dir string, withBinary bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	defer cancel()
	module, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return err
	}
	Root, Binary, Fakes = filepath.Dir(string(module)), filepath.Join(dir, "gpusensor"), filepath.Join(dir, "fake")

	compile := []string{"go", "build", "-o", Binary, "-ldflags=-extldflags=-Wl,-z,lazy"}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		compile = append(compile, "-race")
	}
	commands := [][]string{
		append(compile, "./cmd/gpusensor"), {"scripts/fake-nvml.sh", Fakes}, {"mkdir", dir + "/race"}, {"chmod", "-R", "u=rwX,go=rX", dir},
	}
	if !withBinary {
		commands = commands[1:]
	}
	for _, words := range commands {
		cmd := exec.CommandContext(ctx, words[0], words[1:]...)
		cmd.Dir = Root
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", words, err, out)
		}
	}
	return nil
}

// Environment is as bare as cron's.
func Environment() []string {
	return []string{
		"PATH=/usr/bin:/bin", "HOST=node1", "FAKE_NVML=" + Fakes,
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(filepath.Dir(Binary), "race", "report"),
	}
}

// TempDir returns a directory that other users can enter, unlike the one from testing.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "gpusensor-test-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Command prepares a program that is killed if it outlives the test, or an hour.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.WaitDelay = Environment(), time.Second
	return cmd
}

// Try runs a command to its end.
func Try(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			require.NoError(t, err)
		}
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Must returns the output of a command that has to succeed.
func Must(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	r := Try(t, cmd)
	require.Zero(t, r.Status, "%s\n%s%s", cmd, r.Stdout, r.Stderr)
	return r.Stdout
}

// Await polls until done says so, and fails with what it last saw if that takes too long.
func Await(t testing.TB, what string, done func() (ok bool, seen string)) {
	t.Helper()
	pause := 5 * time.Millisecond
	for deadline := time.Now().Add(Deadline); ; pause = min(pause*3/2, 250*time.Millisecond) {
		began := time.Now()
		ok, seen := done()
		if ok {
			return
		}
		require.True(t, time.Now().Before(deadline), "waited in vain for %s; last seen:\n%s", what, seen)
		time.Sleep(max(pause, min(2*time.Since(began), time.Second))) // costly polls must not crowd out what they wait for
	}
}

// AwaitText polls until what read returns holds text, and returns that.
func AwaitText(t testing.TB, text string, read func() string) (seen string) {
	t.Helper()
	Await(t, text, func() (bool, string) {
		seen = read()
		return strings.Contains(seen, text), seen
	})
	return seen
}

// Write replaces a file in one step, and makes its directory.
func Write(t testing.TB, path, content string, mode os.FileMode) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, errors.Join(os.WriteFile(path+".new", []byte(content), mode), os.Chmod(path+".new", mode), os.Rename(path+".new", path)))
}

// Append adds to a file, and makes it if need be.
func Append(t testing.TB, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	require.NoError(t, err)
	_, err = f.WriteString(text)
	require.NoError(t, errors.Join(err, f.Close()))
}

// Copy returns a copy of a directory that passes for trusted, whoever owns the checkout.
func Copy(t testing.TB, dir string) string {
	t.Helper()
	copied := TempDir(t)
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	Must(t, Command(t, "chmod", "-R", "go-w", copied))
	return copied
}

// FakeCommands returns a trusted folder with stand-ins for Grid Engine's commands, given the repository's.
func FakeCommands(t testing.TB, root string) string { return Copy(t, root+"/testdata/fakecell") }

// Read returns a file, or nothing if there is none.
func Read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// Documented returns the first code block of a docs page that holds marker.
func Documented(t *testing.T, page, marker string) string {
	t.Helper()
	for i, block := range strings.Split(Read(filepath.Join(Root, "docs", page)), "```") {
		if _, code, _ := strings.Cut(block, "\n"); i%2 == 1 && strings.Contains(code, marker) {
			return code
		}
	}
	require.Failf(t, "not documented", "%s has no code block with %q", page, marker)
	return ""
}
