package loadvalue

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/sensor"
)

var update = flag.Bool("update", false, "rewrite the tables in the reference page")

func TestCUDAVersionComparesAsANumber(t *testing.T) {
	require.Equal(t, "12.9", cudaLevel(&sensor.Snapshot{Driver: sensor.Driver{CUDA: new(12100)}}))
}

func TestReferencePageMatchesTheTable(t *testing.T) {
	const path = "../../docs/reference/load-values.md"
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	page := string(data)
	for _, set := range append(LegacySets(), "own") {
		rows := legacy[set]
		if set == "own" {
			rows = values
		}
		table := "| name | type | unit | value |\n|---|---|---|---|\n"
		for _, v := range rows {
			name, kind := "`"+v.name+"`", v.kind+" `"+v.relop+"`"
			if v.always {
				name += " *"
			}
			if v.consumable {
				kind += ", consumable"
			}
			table += fmt.Sprintf("| %s | %s | %s | %s |\n", name, kind, v.unit, v.meaning)
		}
		marker := "<!-- " + set + ": go test ./format/loadvalue -update writes this table -->\n\n"
		before, rest, found := strings.Cut(page, marker)
		require.True(t, found, marker)
		_, after, _ := strings.Cut(rest, "\n\n")
		page = before + marker + table + "\n" + after
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
		return
	}
	require.Equal(t, page, string(data))
}
