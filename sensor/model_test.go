package sensor

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestModelOf(t *testing.T) {
	table, err := os.ReadFile("../testdata/models.tsv")
	require.NoError(t, err)
	rows := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
	require.NotEmpty(t, rows)
	for _, row := range append(rows,
		"Tesla K20Xm\tk20x", "NVIDIA TITAN Xp\ttitanxp", "NVIDIA RTX 4000 SFF Ada Generation\trtx4000ada",
		"GRID A100-4C\ta1004c", "NVIDIA A40-8Q\ta408q", "GRID A100D-1-10C\ta100d110c", "GRID T4-2B4\tt42b4",
		"NVIDIA GeForce RTX 4070 Ti SUPER\trtx4070tisuper", "GeForce GTX 1060 6GB\tgtx1060", "Graphics Device\tgraphicsdevice",
		"NVIDIA R900 SXM9 LC 2TB\tr900", "NVIDIA\t", "\xff\n:\t",
	) {
		name, model, _ := strings.Cut(row, "\t")
		require.Equal(t, model, ModelOf(name), name)
	}
}

func FuzzModelOf(f *testing.F) {
	for _, seed := range []string{"NVIDIA A100-SXM4-40GB", "Tesla K10.G1.8GB", "a:b\nc,d \xff", strings.Repeat("x ", 99)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) { require.Regexp(t, `^[a-z0-9]{0,32}$`, ModelOf(name)) })
}
