package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestHelpFitsATerminal(t *testing.T) {
	root := new(app).root()
	for all := []*cobra.Command{root}; len(all) > 0; all = append(all[1:], all[0].Commands()...) {
		var help strings.Builder
		all[0].SetOut(&help)
		require.NoError(t, all[0].Help())
		for line := range strings.SplitSeq(help.String(), "\n") {
			require.LessOrEqual(t, len(line), helpWidth, line)
		}
		if all[0] == root {
			require.Regexp(t, `(?s)For users:\n  cluster .*For administrators of the cell:\n  setup `, help.String())
			require.NotRegexp(t, `shepherd|jsv`, help.String())
		}
	}
}
