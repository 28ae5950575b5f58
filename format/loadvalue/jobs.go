package loadvalue

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

const longestReason = 100

// tenantWords joins a word for each of the card's tenants, leaving out repeats.
func tenantWords(read func(sensor.Tenant) string) func(*sensor.Card) string {
	return func(c *sensor.Card) string {
		var words []string
		for _, t := range c.Tenants {
			if w := render.Word(plain(read(t))); w != "" && !slices.Contains(words, w) {
				words = append(words, w)
			}
		}
		return cmp.Or(joinWithin(words, "+"), None)
	}
}

// plain replaces what would be markup in the XML of qhost.
func plain(text string) string {
	return strings.NewReplacer("<", "_", ">", "_", "&", "_", `"`, "_").Replace(text)
}

func withheldBecause(c *sensor.Card) string {
	if c.State != sensor.Failed && c.State != sensor.Drained && c.State != sensor.Busy {
		return None
	}
	reason := sentence(plain(c.Reason[:min(len(c.Reason), 4*longestReason)]))
	return cmp.Or(strings.TrimSpace(reason[:min(len(reason), longestReason)]), None)
}

func idleSeconds(c *sensor.Card) string {
	if idle := c.Idle(); idle != nil && *idle > 0 {
		return strconv.Itoa(max(int(idle.Seconds()), 1))
	}
	return "0"
}
