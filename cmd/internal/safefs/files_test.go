package safefs

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestLockFileIsPrivate(t *testing.T) {
	path := t.TempDir() + "/lock"
	f, err := Trust{}.OpenLock(path)
	require.NoError(t, err)
	require.NoError(t, f.Close())
	require.NoError(t, os.Chmod(path, 0o644))
	_, err = Trust{}.OpenLock(path)
	require.ErrorContains(t, err, "is not a private file")
}

func TestOutputReplacesOnlyARegularFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, ReplaceOutput(dir+"/gpu.prom", []byte("text")))
	require.NoError(t, os.Symlink("gpu.prom", dir+"/link"))
	require.ErrorContains(t, ReplaceOutput(dir+"/link", nil), "not a regular file")
	require.EqualError(t, ReplaceOutput(dir+"/none/gpu.prom", nil), "cannot write "+dir+"/none/gpu.prom: no such file or directory")
	require.Equal(t, "text", rig.Read(dir+"/gpu.prom"))
}
