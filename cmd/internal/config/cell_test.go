package config

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestCellIsFoundAsDebiansCommandsFindIt(t *testing.T) {
	dir := rig.TempDir(t)
	t.Setenv("SGE_ROOT", "")
	t.Setenv("SGE_CELL", "")
	find := func() string { return commonDir(dir+"/defaults", dir+"/packaged") }
	require.Empty(t, find())
	rig.Write(t, dir+"/packaged/default/common/bootstrap", "", 0o644)
	require.Equal(t, dir+"/packaged/default/common", find())

	rig.Write(t, dir+"/moved/lab/common/bootstrap", "", 0o644)
	rig.Write(t, dir+"/defaults", "# SGE_ROOT=/old\nSGE_ROOT=/older\nexport SGE_ROOT=\""+dir+"/moved\"\r\nSGE_CELL=lab # ours\n", 0o644)
	require.Equal(t, dir+"/moved/lab/common", find())
	t.Setenv("SGE_ROOT", "/opt/sge")
	require.Equal(t, "/opt/sge/default/common", find())

	t.Setenv("SGE_ROOT", "")
	rig.Write(t, dir+"/defaults", "SGE_ROOT="+dir+"/moved\nSGE_CELL=lab\n", 0o666)
	require.Equal(t, dir+"/packaged/default/common", find(), "anyone may write that file")
}
