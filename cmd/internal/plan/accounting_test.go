package plan

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSitesUsagePatternsAreKept(t *testing.T) {
	for params, want := range map[string]string{
		"usage_patterns=power:watt* joblog=true": "usage_patterns=power:watt*;gpusensor:gpu_* joblog=true",
		"usage_patterns=a:x*|gpu*":               "",
		"NONE":                                   "usage_patterns=gpusensor:gpu_*",
	} {
		p, planned := Planner{Site: &Site{hasPatterns: true, Values: Values{reportingAddress: params}}, Log: &UndoLog{}, Summary: true}, Values{}
		p.WantPatterns(planned)
		require.Equal(t, want, planned[reportingAddress])
	}
}
