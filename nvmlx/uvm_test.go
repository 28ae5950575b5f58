package nvmlx

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOnlyAModuleThatRefusesIsAFault(t *testing.T) {
	root := t.TempDir()
	require.Empty(t, UVMError(root), "no node")
	require.NoError(t, os.Mkdir(root+"/dev", 0o755))

	// A terminal that is still locked fails to open with EIO, as the module does.
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer master.Close()
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	require.NoError(t, os.Symlink(fmt.Sprint("/dev/pts/", number), root+"/dev/nvidia-uvm"))
	require.Equal(t, "input/output error", UVMError(root))
	require.NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	require.Empty(t, UVMError(root))

	// A socket fails with ENXIO, as a node does whose module is not loaded.
	require.NoError(t, os.Remove(root+"/dev/nvidia-uvm"))
	require.NoError(t, unix.Mknod(root+"/dev/nvidia-uvm", unix.S_IFSOCK|0o666, 0))
	require.Empty(t, UVMError(root))
}
