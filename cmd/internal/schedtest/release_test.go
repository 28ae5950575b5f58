//go:build cluster

package schedtest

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

	"gpusensor/cmd/internal/rig"
)

// releasedBinary returns the path of the released version, built from its commit.
// All tests share the file, so a test that replaces the binary must work on a copy.
func releasedBinary(t testing.TB) string {
	t.Helper()
	path, err := buildRelease()
	require.NoError(t, err)
	return path
}

var buildRelease = sync.OnceValues(func() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	defer cancel()
	// Every user can read the directory of the current binary, and rig.Main removes it.
	dir := filepath.Join(filepath.Dir(rig.Binary), "released")
	tree, binary := filepath.Join(dir, "source"), filepath.Join(dir, "gpusensor")
	for _, words := range [][]string{
		{filepath.Join(rig.Root, "scripts/release-tree.sh"), tree},
		{"go", "build", "-C", tree, "-o", binary, "-buildvcs=false", "-ldflags=-extldflags=-Wl,-z,lazy", "./cmd/gpusensor"},
		{"chmod", "755", dir, binary},
	} {
		if out, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", words, err, out)
		}
	}
	return binary, os.RemoveAll(tree)
})
