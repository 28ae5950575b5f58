package nvmlx

import (
	"path/filepath"
	"slices"
	"syscall"
)

// harmless says that the module is not loaded, which CUDA sees to, that this user is kept out, or that another try may work.
var harmless = []error{
	syscall.ENOENT, syscall.ENOTDIR, syscall.ENXIO, syscall.ENODEV,
	syscall.EACCES, syscall.EPERM,
	syscall.EAGAIN, syscall.EINTR, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM,
}

// UVMError opens nvidia-uvm as each CUDA program does, and says why that fails.
// The module has one fatal error for all cards, of which NVML shows nothing before release 565.
func UVMError(root string) string {
	fd, err := syscall.Open(filepath.Join(root, "dev/nvidia-uvm"), syscall.O_RDWR|syscall.O_CLOEXEC|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0)
	if err == nil {
		_ = syscall.Close(fd)
	} else if !slices.Contains(harmless, err) {
		return err.Error()
	}
	return ""
}
