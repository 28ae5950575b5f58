package fence

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Cgroup v2 asks a BPF program about each device. This one is a list of comparisons, which does
// not warrant the megabyte that a BPF library would add to every process of the sensor.

// instruction is struct bpf_insn, on a little-endian machine.
type instruction struct {
	code      uint8
	registers uint8 // the source in the high half, the destination in the low
	offset    int16
	constant  int32
}

const minorBits = 20

// filter returns 0 for a denied device and 1 for any other. Register 1 points to three words: the kind, the major and the minor.
func filter(denied []device) []instruction {
	const (
		load = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W
		alu  = unix.BPF_ALU64
		exit = unix.BPF_JMP | unix.BPF_EXIT
	)
	n := int16(len(denied))
	program := []instruction{
		{load, 0x12, 0, 0}, {load, 0x13, 4, 0}, {load, 0x14, 8, 0},
		{alu | unix.BPF_AND, 2, 0, 0xffff},
		{alu | unix.BPF_LSH, 3, 0, minorBits},
		{alu | unix.BPF_OR | unix.BPF_X, 0x43, 0, 0},
		{unix.BPF_JMP | unix.BPF_JNE, 2, n, unix.BPF_DEVCG_DEV_CHAR},
	}
	for i, d := range denied {
		program = append(program, instruction{unix.BPF_JMP | unix.BPF_JEQ, 3, n - int16(i) + 1, int32(d.major<<minorBits | d.minor)})
	}
	return append(program, instruction{alu | unix.BPF_MOV, 0, 0, 1}, instruction{code: exit}, instruction{code: alu | unix.BPF_MOV}, instruction{code: exit})
}

// attachFilter adds to any filters of the parent cgroups, whose denials still hold.
func attachFilter(dir string, denied []device) error {
	program := filter(denied)
	load := struct {
		kind, count  uint32
		instructions *instruction
		licence      *byte
	}{unix.BPF_PROG_TYPE_CGROUP_DEVICE, uint32(len(program)), &program[0], new(byte)}
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_LOAD, uintptr(unsafe.Pointer(&load)), unsafe.Sizeof(load))
	if errno != 0 {
		return fmt.Errorf("load a device filter: %w", errno)
	}
	defer func() { _ = unix.Close(int(fd)) }()

	group, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer group.Close()
	attach := [4]uint32{uint32(group.Fd()), uint32(fd), unix.BPF_CGROUP_DEVICE, unix.BPF_F_ALLOW_MULTI}
	if _, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_ATTACH, uintptr(unsafe.Pointer(&attach)), unsafe.Sizeof(attach)); errno != 0 {
		return fmt.Errorf("attach a device filter to %s: %w", dir, errno)
	}
	return nil
}
