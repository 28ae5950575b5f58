package assign

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRefusalCountsLongerEachTimeThatItComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Refusals
		runs := func() (n int) {
			r.Refuse(Wish{Text: "gpu=2"}, time.Second)
			r.Refuse(Wish{Text: "gpu=2"}, time.Second) // a second job of the same scheduling run
			for time.Sleep(time.Millisecond); len(r.Terms().Refused) == 1; n++ {
				time.Sleep(time.Second)
			}
			return n
		}
		require.Equal(t, []int{3, 6, 12, 24, 24}, []int{runs(), runs(), runs(), runs(), runs()})
		time.Sleep(time.Minute)
		require.Equal(t, 3, runs())
	})
}

func TestGrantEndsATrouble(t *testing.T) {
	var r Refusals
	r.Trouble("qstat is denied", time.Hour)
	r.Refuse(Wish{Text: "gpu=2"}, time.Hour)
	require.Equal(t, "qstat is denied", r.Terms().Trouble)
	r.Granted()
	require.Empty(t, r.Terms().Trouble)
	require.Len(t, r.Terms().Refused, 1)
}
