package format

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/sensor/sensortest"
)

func printed(t require.TestingT, s *Sheet, width int) string {
	var text strings.Builder
	require.NoError(t, s.print(&text, width))
	return text.String()
}

func TestTableGivesUpOnlyWhatItMust(t *testing.T) {
	var s Sheet
	s.Table([]string{"HOST", "UTIL", "STATUS", "NOTES"}, Fold("NOTES", ""), ShortHosts(), Fold("STATUS", "host ", "ok"), Drop("UTIL"))
	s.Row("rack-one-node-01.example.org", "5%", "ok", "")
	s.Row("rack-one-node-02.example.org", "-", "hung", "no call of the driver returns")
	for width, want := range map[int]string{
		0: "HOST                          UTIL  STATUS  NOTES\nrack-one-node-01.example.org  5%    ok\n" +
			"rack-one-node-02.example.org  -     hung    no call of the driver returns\n",
		40: "HOST              UTIL  STATUS\nrack-one-node-01  5%    ok\nrack-one-node-02  -     hung\n    no call of the driver returns\n",
		24: "HOST              UTIL\nrack-one-node-01  5%\nrack-one-node-02  -\n    host hung; no call\n    of the driver\n    returns\n",
		13: "HOST\nrack-o…ode-01\nrack-o…ode-02\n    host\n    hung; no\n    call of\n    the\n    driver\n    returns\n",
	} {
		require.Equal(t, want, printed(t, &s, width), width)
	}
}

func TestHostsKeepDomainsThatTellThemApart(t *testing.T) {
	var s Sheet
	s.Table([]string{"HOST", "STATE"}, ShortHosts(), Drop("STATE"))
	s.Row("n1.east.example.org", "free")
	s.Row("n1.west.example.org", "free")
	require.Equal(t, "HOST\nn1.east.example.org\nn1.west.example.org\n", printed(t, &s, 20))
}

func TestWrappedTextHangsBelowItsLabel(t *testing.T) {
	require.Equal(t, []string{"  in line  number 2 of 3,", "           after job 6"}, Wrap("  in line  number 2 of 3, after job 6", 26))
}

func TestAnySheetFitsAndNoTextIsLost(t *testing.T) {
	sensortest.Seeded(t, func(t *rapid.T) {
		text, width := rapid.StringMatching(`[ a-cé]{0,90}`), rapid.IntRange(leastWidth, 90).Draw(t, "width")
		var s Sheet
		line := text.Draw(t, "line")
		s.Text(line)
		require.Equal(t, strings.Join(strings.Fields(line), ""), strings.Join(strings.Fields(printed(t, &s, width)), ""))
		s.Table([]string{"A", "B", "C", "D"}, Fold("D", ""))
		s.Row(rapid.SliceOfN(text, 4, 4).Draw(t, "row")...)
		for line := range strings.SplitSeq(printed(t, &s, width), "\n") {
			require.LessOrEqual(t, utf8.RuneCountInString(line), width)
		}
	})
}
