package format

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/sensor"
)

const longestReason = 100

// Span writes a length of time in its two largest units.
func Span(d time.Duration) string {
	switch s := int64(d.Round(time.Second) / time.Second); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

// tenantWords joins a word for each of the card's tenants, leaving out repeats.
func tenantWords(read func(sensor.Tenant) string) func(*sensor.Card) string {
	return func(c *sensor.Card) string {
		var words []string
		for _, t := range c.Tenants {
			if w := word(plain(read(t))); w != "" && !slices.Contains(words, w) {
				words = append(words, w)
			}
		}
		return joinWithin(words, "+")
	}
}

// plain replaces what would be markup in the XML of qhost.
func plain(text string) string {
	return strings.NewReplacer("<", "_", ">", "_", "&", "_", `"`, "_").Replace(text)
}

func withheldBecause(c *sensor.Card) string {
	if c.State != sensor.Failed && c.State != sensor.Drained && c.State != sensor.Busy {
		return ""
	}
	reason := sentence(plain(c.Reason[:min(len(c.Reason), 4*longestReason)]))
	return strings.TrimSpace(reason[:min(len(reason), longestReason)])
}

func seconds(d *time.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(d.Round(time.Second).Seconds())
}

func idleSeconds(c *sensor.Card) string {
	if idle := c.Idle(); idle != nil && *idle > 0 {
		return strconv.Itoa(max(int(idle.Seconds()), 1))
	}
	return ""
}

// idleCards returns nil for a snapshot from anything but a sensor that has watched the jobs.
func idleCards(s *sensor.Snapshot) *int {
	count := 0
	for i := range s.Cards {
		switch idle := s.Cards[i].Idle(); {
		case idle == nil:
			return nil
		case *idle > 0:
			count++
		}
	}
	return &count
}
