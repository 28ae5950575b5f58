package config

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func load(t *testing.T, text string) (Settings, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	s, err := Source{Path: path, Host: "node12.example.org"}.Load()
	s.Path, s.Blank = "", true
	return s, err
}

const sample = `interval = 2
window = "1m30s"
idle_memory = "1GiB"
legacy = ["ogs"]
visible_devices = "index"
log = "syslog"
exclude = ["p400"]
expected = 2
score_by = "tensor"
desktop_memory = "3G"
fair_share = "7d"
guest_queues = ["low.q"]
idle_action = "warn"
idle_exempt = ["@staff"]

[rate]
h100 = 2.40
t4 = "0.000001"

[rename]
h200 = "hopper"
"Tesla K10.G1.8GB" = "old"

[hosts."node1*"]
expected = 8
share = true
score = { h100 = 180.5 }

[hosts."*.example.org"]
expected = 4

[hosts.other]
expected = 1
`

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	want := Source{Host: "node12.example.org"}.Defaults()
	want.Interval, want.Window, want.VisibleByIndex, want.Report.Legacy = 2*time.Second, 90*time.Second, true, []string{"ogs"}
	want.Policy.IdleMemory, want.Policy.Expected, want.Policy.Share, want.Policy.Exclude = 1<<30, 4, true, []string{"p400"}
	want.Policy.Rename, want.Policy.Score = map[string]string{"h200": "hopper", "tesla k10.g1.8gb": "old"}, map[string]float64{"h100": 180.5}
	want.Policy.ScoreBy, want.Policy.DesktopMemory = "tensor", 3<<30
	want.Duties.FairShare, want.Duties.GuestQueues, want.Duties.IdleAction, want.Duties.IdleExempt = 7*24*time.Hour, []string{"low.q"}, IdleWarn, []string{"@staff"}
	want.Rates = map[string]Price{"h100": 2_400_000, "t4": 1}
	capitals := strings.NewReplacer("warn", "Warn", "t4 =", "T4 =", "1m30s", "1M30S", "1GiB", "1GIB", "ogs", "OGS", "index", "Index", "syslog", "SYSLOG", "p400", "P400", "hopper", "Hopper", "node1", "NODE1", "tensor", "Tensor")
	for _, text := range []string{sample, "\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), capitals.Replace(sample), strings.TrimSpace(sample)} {
		got, err := load(t, text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestMistakesNameFileLineAndKey(t *testing.T) {
	for text, message := range map[string]string{
		"\nintervall = 5":                  "s.toml:2: intervall: unknown setting",
		"Share = true":                     "s.toml:1: Share: unknown setting (names are lower case)",
		"[sensor]\nshare = true":           "s.toml:1: sensor: unknown setting",
		"interval = 0":                     `s.toml:1: interval: expected a duration such as "5s", from 10ms to 5m0s, not "0"`,
		"timeout = nan":                    "s.toml:1: timeout: expected a duration",
		"interval = 5s":                    "s.toml:1: interval = 5s: ",
		"share =\u00a0true":                `invisible character '\u00a0'`,
		"share = true\rexpected = 1":       `invisible character '\r'`,
		"share = True":                     "true and false are lower case",
		"share = true\nshare = false":      "s.toml:2: share = false: ",
		`idle_memory = "512MB"`:            `s.toml:1: idle_memory: expected a size`,
		`score_by = "int8"`:                "s.toml:1: score_by: expected fp32 or tensor or fp64",
		`legacy = "ogs"`:                   "s.toml:1: legacy: expected a list",
		`legacy = ["univa"]`:               `expected cuda or ogs or soge, not "univa"`,
		`host = "a:b"`:                     "s.toml:1: host: expected a host name",
		`consumable = "gpu_free"`:          "s.toml:1: consumable: expected a name",
		`exclude = ["0"]`:                  "an index can change",
		`exclude = ["1a:00"]`:              "s.toml:1: exclude: expected a UUID",
		`ignore_processes = ["/bin/X"]`:    "with no directory",
		`run_dir = "run"`:                  "s.toml:1: run_dir: expected an absolute path",
		"[score]\nh100 = 5000":             "s.toml:2: score.h100: expected a number above 0 and under 5000",
		"[rate]\nh100 = -1":                "s.toml:2: rate.h100: expected a price",
		"[rate]\nh100 = \"2,40\"":          "s.toml:2: rate.h100: expected a price",
		`guest_queues = ["low.q@n1"]`:      "expected a queue's name",
		`idle_action = "kill"`:             "expected none or warn or end",
		"[score]\nexpected = 8":            "s.toml:2: score.expected: this is a setting, not a model",
		"[rename]\nh100 = \"a b\"":         "s.toml:2: rename.h100: expected a word",
		"[rename]\nh100 = \"ndev\"":        "s.toml:2: rename.h100: expected a word",
		"[hosts.other]\nmax_shares = 0":    "s.toml:2: hosts.other.max_shares: expected a whole number",
		"[hosts]\nshare = true":            "s.toml:2: hosts.share: expected a section",
		"[hosts.\"n[\"]\nshare = true":     "s.toml:2: hosts.n[.share: syntax error in pattern",
		"\xff\xfes\x00h\x00":               "s.toml: the file is not UTF-8",
		strings.Repeat("#", maxFileSize+1): "s.toml is larger than the limit of 1024 KiB",
	} {
		_, err := load(t, text)
		require.ErrorContains(t, err, message)
	}
}

func TestNamedPipeIsRefusedWithoutWaiting(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	_, err := Source{Path: path}.Load()
	require.ErrorContains(t, err, "not a regular file")
}

func TestShippedFileStatesTheDefaults(t *testing.T) {
	shipped, err := os.ReadFile("../../../scripts/package/gpusensor.toml")
	require.NoError(t, err)
	settings, _, _ := strings.Cut(string(shipped), "#[rename]")
	uncommented := strings.NewReplacer("\n# ", "\n# ", "\n#\n", "\n", "\n#", "\n").Replace(settings)
	require.Contains(t, uncommented, "\nfatal_xids =")
	for _, text := range []string{string(shipped), uncommented} {
		got, err := load(t, text)
		require.NoError(t, err)
		require.Equal(t, Source{Host: "node12.example.org"}.Defaults(), got)
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]uint64{"7": 7, "1k": 1000, "1K": 1024, "80g": 80e9, "80G": 80 << 30, "1.5 GiB": 3 << 29, "2mib": 2 << 20, "1T": 1 << 40} {
		got, err := ParseSize(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
}

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"512M", "79.647G", "-1", "1e9", "99999999999999999999T", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil {
			require.Less(t, size, uint64(1<<62))
			require.NotContains(t, text, "-")
		}
	})
}

func FuzzSettings(f *testing.F) {
	for _, seed := range []string{sample, "[[hosts]]\na.b.c = [[1], {x = 2}]", "hosts = {a = {rename = {x = 1}}}", `"" = 1`, "a = \"\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := Source{Host: "node1"}.Defaults()
		_ = s.apply(data, "s.toml")
		// Even what is saved from a broken file must be fit to run on.
		require.True(t, s.Interval >= 10*time.Millisecond && s.Timeout > 0 && validHost(s.Report.Host) && filepath.IsAbs(s.RunDir))
	})
}
