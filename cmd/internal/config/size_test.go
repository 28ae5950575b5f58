package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFileWithTooMuchStructureIsRefused(t *testing.T) {
	var sections, keys string
	for i := range 2000 {
		sections += fmt.Sprintf("[hosts.\"node%d.a.b\"] # [[{\nexclude = [\"0000:3b:00.0\"]\n", i)
		keys += strings.Repeat(fmt.Sprintf("k%d=1\n", i), 11)
	}
	for text, want := range map[string]string{
		"a=" + strings.Repeat("{a=", 9000) + "1" + strings.Repeat("}", 9000): "nested deeper than the limit of 100",
		"[" + strings.Repeat("a.", 9000) + "a]":                              "nested deeper than the limit of 100",
		"a=" + strings.Repeat("[\n", 9000):                                   "nested deeper than the limit of 100",
		keys:                                                                 "more than the limit of 20000 keys",
	} {
		require.ErrorContains(t, new(Source{}.Defaults()).apply([]byte(text), "file"), want)
	}
	require.NoError(t, new(Source{}.Defaults()).apply([]byte(sections), "file"))
}
