package nvmlx

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const records = `6,1,100,-;NVRM: loading NVIDIA UNIX x86_64 Kernel Module
4,2,200,-;NVRM: Xid (PCI:0000:3b:00): 13, pid=7, name=python, Graphics Exception
 SUBSYSTEM=pci
4,3,300,-,caller=T7;NVRM: Xid (PCI:0000:3B:00): 13, pid=7
4,4,400,-;NVRM: Xid (0001:af:00): 79, GPU has fallen off the bus.
4,5,500,-;NVRM: Xid (PCI:0000:01:00 GPU-I:05): 94, pid=7, Contained: CE User Channel
12,6,600,-;NVRM: Xid (PCI:0000:3b:00): 119, written by a user
6,7,700,-;miner[9]: segfault\x0a4,8,800,-;NVRM: Xid (PCI:0000:3b:00): 120,
4,9,900,-;NVRM: Xid (PCI:0000:3b:00): 4`

func TestOnlyTheKernelsOwnXidsCount(t *testing.T) {
	root := t.TempDir()
	var log KernelLog
	defer log.Close()
	seen := func() (lines []string) {
		xids, err := log.Xids(trustAll, root)
		require.NoError(t, err)
		for _, x := range xids {
			lines = append(lines, fmt.Sprintf("%s: %d x %d until %d", x.Slot, x.Count, x.Code, x.Sequence))
		}
		return lines
	}
	require.Empty(t, seen())

	writeLog(t, root, records)
	want := []string{"0000:3b:00: 2 x 13 until 3", "0001:af:00: 1 x 79 until 4", "0000:01:00: 1 x 94 until 5"}
	require.Equal(t, want, seen())
	require.WithinDuration(t, time.Now().Add(-uptime()), log.xids[0].Time, time.Minute, "a record from the boot")

	require.NoError(t, os.WriteFile(root+"/dev/kmsg", []byte(records+"8, finished only now\n"), 0o644))
	want = append(want, "0000:3b:00: 1 x 48 until 9")
	require.Equal(t, want, seen())

	writeLog(t, root, records+"8,\n")
	require.Equal(t, want, seen(), "records that are read again count once")
}

func TestLogThatUsersCanWriteIsRefused(t *testing.T) {
	root := t.TempDir()
	writeLog(t, root, records)
	xids, err := new(KernelLog).Xids(func(string) error { return errors.New("it can be written by other users") }, root)
	require.ErrorContains(t, err, "can be written by other users")
	require.Empty(t, xids)
}

func TestThisMachinesLogIsReadWithoutWaiting(t *testing.T) {
	var log KernelLog
	defer log.Close()
	if _, err := log.Xids(trustAll, "/"); err != nil {
		require.ErrorIs(t, err, os.ErrPermission)
	}
}

func FuzzRecord(f *testing.F) {
	for line := range strings.Lines(records) {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if x, sinceBoot, ok := parseXidRecord([]byte(line)); ok {
			require.Regexp(t, `^[0-7],`, line)
			require.Regexp(t, `^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}$`, x.Slot)
			require.GreaterOrEqual(t, sinceBoot, time.Duration(0))
		}
	})
}

func writeLog(t *testing.T, root, text string) {
	require.NoError(t, os.MkdirAll(root+"/dev", 0o755))
	require.NoError(t, os.WriteFile(root+"/new", []byte(text), 0o644))
	require.NoError(t, os.Rename(root+"/new", root+"/dev/kmsg"))
}

func trustAll(string) error { return nil }
