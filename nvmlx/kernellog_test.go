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

func TestSeverityIsTheDriversWord(t *testing.T) {
	const card, nvswitch = "NVRM: Xid (PCI:0000:1a:00): ", "nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): "
	for text, want := range map[string]string{
		card + "149, NETIR_LINK_EVT Fatal XC0 i0 Link 03":                      "149 fatal",
		card + "145, RLW_SRC_TRACK Nonfatal XC1 i0 Link 00 (0x04 0x08)":        "145 nonfatal",
		card + "149, pid=7, name=a, NETIR_LINK_EVT Fatal XC0 i0 Link 03":       "149 fatal",
		card + "74, pid='<unknown>', name=<unknown>, NVLink: fatal error":      "74 fatal",
		card + "74, NVLink: non-fatal error detected on link 4":                "74 nonfatal",
		card + "109, pid=7, name=Fatal, Ch 00000008, errorString CTX SWITCH":   "109",
		card + "79, pid=7, name=a, Nonfatal, b, GPU has fallen off the bus.":   "79",
		card + `79, pid=7, name=\x0a\x0a\x0a, nonfatal, GPU has fallen off`:    "79",
		card + "109, pid=7, name=a name that is longer than any can be, Fatal": "109",
		nvswitch + "20034, Fatal, Link 30 LTSSM Fault Up":                      "20034 fatal 0000:c1:00.0",
		nvswitch + "12028, Non-fatal, Link 32 egress non-posted PRIV error":    "12028 nonfatal 0000:c1:00.0",
		nvswitch + "20034, Severity 1 Engine instance 30":                      "",
	} {
		got := ""
		if x, _, ok := parseXidRecord([]byte("4,1,1,-;" + text)); ok {
			got = strings.TrimSpace(fmt.Sprintf("%d %s %s", x.Code, x.Severity, x.Switch))
		}
		require.Equal(t, want, got, text)
	}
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
