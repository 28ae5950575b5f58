package sensor

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	profileSize = regexp.MustCompile(`\.([0-9]{1,5})gb`)
	notInName   = regexp.MustCompile(`[^a-z0-9.-]`)
)

// Kind returns the instance's profile as part of a complex's name: 1g.10gb_me for 1g.10gb+me.
func (in Instance) Kind() string {
	return notInName.ReplaceAllString(strings.ToLower(in.Profile[:min(len(in.Profile), maxModelLength)]), "_")
}

// Holds returns the largest request that the instance serves. People ask for the size in a
// profile's name, which can overstate its memory.
func (in Instance) Holds() uint64 {
	var named uint64
	if match := profileSize.FindStringSubmatch(in.Profile); match != nil && in.Memory != nil {
		named, _ = strconv.ParseUint(match[1], 10, 64) // the pattern admits only numbers that fit
	}
	return max(in.Size(), named*1e9)
}

// profiles adds the cards' profiles to those seen earlier. A count that went missing from the
// report, as with the driver down, would leave the scheduler with the host's full capacity.
func profiles(cards []Card, earlier []string) []string {
	words := slices.Clone(earlier)
	for i := range cards {
		for _, in := range cards[i].Instances {
			if in.Profile != "" {
				words = append(words, in.Kind())
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func (s *Snapshot) noInstances() map[string]int {
	counts := map[string]int{}
	for _, profile := range s.Profiles {
		counts[profile] = 0
	}
	return counts
}
