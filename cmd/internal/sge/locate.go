package sge

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Locate finds one of the cell's commands. Only an ordinary user's $PATH has a say.
func (c *Cell) Locate(name string) (string, error) {
	uid, effective, saved := unix.Getresuid()
	root := uid == 0 || effective == 0 || saved == 0
	if !root {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	dirs := slices.Compact([]string{BinaryPath(c.Common), filepath.Join(c.Root(), "bin"), "/usr/bin"}) // the last for a distribution's packages
	for _, dir := range slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) }) {
		path := findProgram(dir, name)
		if path == "" {
			continue
		}
		if err := c.Trust().Check(path); root && err != nil {
			return "", fmt.Errorf("root does not run the cell's %s: %w", name, err)
		}
		return path, nil
	}
	return "", fmt.Errorf("no Grid Engine cell: %s is not under %s/bin, nor under the binary_path in %s", name, c.Root(), c.Files().Join("bootstrap"))
}

// findProgram looks in dir, and in its folder for this machine, such as lx-amd64 or linux-x64.
func findProgram(dir, name string) string {
	machines := map[string][]string{"amd64": {"x64"}, "arm64": {"aarch64"}}[runtime.GOARCH]
	paths := []string{filepath.Join(dir, name)}
	if dir != "/usr/bin" {
		folders, _ := os.ReadDir(dir)
		for _, folder := range folders {
			system, machine, _ := strings.Cut(folder.Name(), "-")
			if (strings.Contains(system, "lx") || system == "linux") && (machine == runtime.GOARCH || slices.Contains(machines, machine)) {
				paths = append(paths, filepath.Join(dir, folder.Name(), name))
			}
		}
	}
	for _, path := range slices.Backward(paths) {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}
