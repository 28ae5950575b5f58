package format

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// hostilePage has the text in every place where someone else's can appear.
func hostilePage(text string) Page {
	usage := sensor.Usage{Listed: true, Processes: []sensor.Process{{PID: 1, Name: text, UID: new(1)}}}
	r := sensor.Reading{Driver: sensor.Driver{Status: sensor.OK, Version: text}, Devices: []sensor.Device{
		{Index: 0, Identity: sensor.Identity{UUID: "a" + text, Name: text}, Usage: usage},
		{Index: 1, Identity: sensor.Identity{UUID: "b", MIG: true}, Instances: []sensor.Instance{{UUID: text, Profile: text, Usage: usage}}},
		{Index: 2, Identity: sensor.Identity{UUID: "c"}},
	}}
	return Page{
		Snapshot: sensor.Decide(r, sensor.Claims{Drains: map[string]sensor.Drain{"c": {Reason: text}}}, sensor.Policy{}, nil),
		Options:  loadvalue.Options{Host: "n", Consumable: "gpu", PerDevice: true, Legacy: loadvalue.LegacySets()},
		UserName: func(int) string { return text },
	}
}

func FuzzOtherPeoplesTextStaysText(f *testing.F) {
	for _, seed := range []string{
		"=cmd|' /C calc'!A0", " @SUM(1);+2", "a\nend\nn:gpu:9\r", "\x1b[2J\u009b\u202e\xff", `"},{"\`, strings.Repeat("\u754c", 400), strings.Repeat("word ", 300),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p := hostilePage(text)
		var table, js, sheet, metrics strings.Builder
		require.NoError(t, WriteTable(&table, p, false, true))
		require.NoError(t, WriteJSON(&js, p))
		require.NoError(t, WriteCSV(&sheet, p, true))
		require.NoError(t, WritePrometheus(&metrics, p))
		_, check := Check(p, Limits{})
		report := string(loadvalue.Report(p.Snapshot, p.Options))
		for _, out := range []string{table.String(), js.String(), sheet.String(), metrics.String(), check, report} {
			require.True(t, utf8.ValidString(out))
			require.Negative(t, strings.IndexFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }), out)
		}

		for line := range strings.SplitSeq(table.String(), "\n") {
			require.LessOrEqual(t, utf8.RuneCountInString(line)+strings.Count(line, "\u754c"), tableWidth, line)
		}
		require.True(t, json.Valid([]byte(js.String())) && strings.Count(js.String(), "\n") == 1)
		rows, err := csv.NewReader(strings.NewReader(sheet.String())).ReadAll()
		require.NoError(t, err)
		require.Len(t, rows, 4)
		for _, row := range rows {
			require.NotRegexp(t, `(^|[;\n]) *[=+@-]`, strings.Join(row, "\n"))
		}
		parser := expfmt.NewTextParser(model.LegacyValidation)
		_, err = parser.TextToMetricFamilies(strings.NewReader(metrics.String()))
		require.NoError(t, err)
		require.Regexp(t, `^GPU WARNING - [^|\n]* \| cards=3 free=0 failed=0 drained=1$`, check)
		require.Regexp(t, `^begin\n(n:[\w.]+:[^,\n]+\n)+end\n$`, report)
		for line := range strings.Lines(report) {
			require.LessOrEqual(t, len(line[strings.LastIndexByte(line[:min(len(line), 60)], ':')+1:]), 1000)
		}
	})
}
