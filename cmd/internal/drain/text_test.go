package drain

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"gpusensor/sensor"
)

func TestOrdersOfFormatVersion1(t *testing.T) {
	require.Equal(t, []sensor.Order{
		{Card: "all", Drain: sensor.Drain{By: "root", Time: time.UnixMilli(1798275579001), Reason: "fan, 100%"}},
		{Card: "0000:1a:00.0", Undrain: true, Drain: sensor.Drain{By: "admin", Time: time.UnixMilli(1798275579002)}},
	}, Parse("1/drain:all:1798275579001:root:fan%2C+100%25/undrain:0000%3A1a%3A00.0:1798275579002:admin:"))
}

func TestUnreadableOrdersDrainEveryCard(t *testing.T) {
	for _, text := range []string{"2/drain:0:1:root:", "drain:0+2", "1/drain:0:x:root:", "1/drain:0:1:%:", "1/" + strings.Repeat("a", maxLength)} {
		orders := Parse(text)
		require.Equal(t, sensor.AllCards, orders[0].Card, text)
		require.False(t, orders[0].Undrain)
	}
}

func TestLaterOrdersReplaceEarlierOnes(t *testing.T) {
	var list []sensor.Order
	give := func(verb, card, alias string) string {
		var o sensor.Order
		var err error
		list, o, err = add(list, sensor.Order{Card: card, Undrain: verb == verbUndrain, Drain: sensor.Drain{Time: time.UnixMilli(1)}}, alias)
		require.NoError(t, err)
		list = retire(list, o)
		return encode(list)
	}
	give(verbDrain, "GPU-a", "0")
	require.Equal(t, "1/drain:GPU-a:1::/drain:1:2::", give(verbDrain, "1", "1"))
	require.Equal(t, "1/drain:GPU-a:1::", give(verbUndrain, "GPU-b", "1"))
	require.Equal(t, "1/drain:all:2::", give(verbDrain, "all", "all"))
	require.Equal(t, "1/drain:all:2::/undrain:GPU-a:1::", give(verbUndrain, "GPU-a", "0"))
	require.Empty(t, give(verbUndrain, "all", "all"))

	_, _, err := add(nil, sensor.Order{Card: "0", Drain: sensor.Drain{Reason: strings.Repeat(",", maxLength/3)}}, "")
	require.ErrorContains(t, err, "longer than 2000 bytes")
}

func FuzzOrdersSurviveQconf(f *testing.F) {
	f.Add("1/drain:0:5:a:b", "a,b=c;\n\"d\" |*/:+\xff")
	f.Fuzz(func(t *testing.T, stored, reason string) {
		list, _, err := add(Parse(stored), sensor.Order{Card: "7", Drain: sensor.Drain{Time: time.UnixMilli(9), Reason: reason}}, "")
		if err == nil {
			require.Regexp(t, `^[A-Za-z0-9%+_.~:/-]+$`, encode(list))
			require.Equal(t, list, Parse(encode(list)))
		}
	})
}
