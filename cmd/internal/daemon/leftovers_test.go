package daemon

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/format"
)

// In each string a letter is one reply: - has no job, and a digit has that job. At an L qmaster lists job 7, and at an N nothing.
func TestOnlyALeftoverIsRepeated(t *testing.T) {
	for _, c := range []struct{ name, reports, replies string }{
		{"a leftover", "-----L-----", "-----777--"},
		{"one that outlasts that", "-----L--L---L---L----", "-----777-----777-"},
		{"another sensor's", "-----L--------L--------L--------L---", "-----777-----777-----777--------"},
		{"a later one of the same name", "-----L--------L--------L--------N---L---", "-----777-----777-----777--------777"},
		{"a new sensor has not told execd enough", "----L----", "--------"},
		{"a value that has only just gone", "-----7----L---", "-----7-------"},
		{"a value that is there", "77777L77--", "7777777--"},
		{"a new value wins, and ends the repeats", "-----L-8---", "-----78---"},
	} {
		var l leftovers
		replies := ""
		for _, step := range c.reports {
			report := "begin\nn:gpu:1\nend\n"
			switch step {
			case 'L':
				l.listed.Store(&gridengine.Object{{Name: "gpu.0.job", Value: "7"}})
				continue
			case 'N':
				l.listed.Store(&gridengine.Object{})
				continue
			case '-':
			default:
				report = "begin\nn:gpu:1\nn:gpu.0.job:" + string(step) + "\nend\n"
			}
			reply := string(l.amend([]byte(report), format.Options{Host: "n"}))
			replies += strings.NewReplacer("begin\nn:gpu:1\nend\n", "-", "begin\nn:gpu:1\nn:gpu.0.job:", "", "\nend\n", "").Replace(reply)
		}
		require.Equal(t, c.replies, replies, c.name)
	}
}
