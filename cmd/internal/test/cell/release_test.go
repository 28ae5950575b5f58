//go:build cluster

package cell

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

// The released versions, each built from its commit when a test first needs it.
var (
	version01 = sync.OnceValues(func() (string, error) { return buildRelease("38bc4d473161aa96aacbc3bec4e243a8886282b0") })
	version02 = sync.OnceValues(func() (string, error) { return buildRelease("aa7bf56f515ee14d0ef50788da2a4b5c80ee4f75") })
)

// binaryOf returns a file that all tests share, so a test that replaces the binary must work on a copy.
func binaryOf(t testing.TB, version func() (string, error)) string {
	t.Helper()
	path, err := version()
	require.NoError(t, err)
	return path
}

func buildRelease(commit string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	defer cancel()
	// Every user can read the directory of the current binary, and rig.Main removes it.
	dir := filepath.Join(filepath.Dir(rig.Binary), commit)
	tree, binary := filepath.Join(dir, "source"), filepath.Join(dir, "gpusensor")
	for _, words := range [][]string{
		{filepath.Join(rig.Root, "scripts/release-tree.sh"), tree, commit},
		{"go", "build", "-C", tree, "-o", binary, "-buildvcs=false", "-ldflags=-extldflags=-Wl,-z,lazy", "./cmd/gpusensor"},
		{"chmod", "755", dir, binary},
	} {
		if out, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", words, err, out)
		}
	}
	return binary, os.RemoveAll(tree)
}
