package config

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEditIsTakenOnlyWhenItIsFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := Follower{Source: Source{Path: filepath.Join(t.TempDir(), "s.toml")}}
		after := func(wait time.Duration, content string) Settings {
			require.NoError(t, os.WriteFile(f.Source.Path, []byte(content), 0o644))
			f.Current()
			time.Sleep(wait)
			return f.Current()
		}
		const whole = "share = true\nexclude = [\"p400\"]\n"
		require.Equal(t, []string{"p400"}, after(0, whole).Policy.Exclude)
		require.Equal(t, time.Minute, f.Within(time.Minute))

		for _, part := range []string{"", whole[:5], whole[:13]} {
			p := after(SettleTime-time.Millisecond, part).Policy
			require.Equal(t, []string{"p400"}, p.Exclude)
			require.Empty(t, p.Problem)
			require.Equal(t, SettleTime, f.Within(time.Minute))
		}
		for _, blank := range []string{"", "\ufeff\r\n"} {
			p := after(SettleTime, blank).Policy
			require.Equal(t, []string{"p400"}, p.Exclude)
			require.Contains(t, p.Problem, "is now empty")
		}
		p := after(SettleTime, "# the defaults\n").Policy
		require.Empty(t, p.Exclude)
		require.Empty(t, p.Problem)
	})
}
