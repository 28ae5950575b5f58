package records

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	inDays      = regexp.MustCompile(`^([0-9]{1,5})([dw])$`)
	timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly, monthLayout}
)

// ParseTime reads a date, a time or an age. Without a zone it is in that of now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if match := inDays.FindStringSubmatch(strings.ToLower(text)); match != nil {
		days, _ := strconv.Atoi(match[1]) // the pattern admits only numbers that fit
		if match[2] == "w" {
			days *= 7
		}
		return now.AddDate(0, 0, -days), nil
	}
	if strings.HasSuffix(text, "M") {
		return time.Time{}, errors.New("a capital M could mean months or minutes: give days, as in 90d, or minutes with a small m")
	}
	if age, err := time.ParseDuration(strings.ToLower(text)); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, full := range []string{strings.Replace(text, " ", "T", 1), now.Format(time.DateOnly) + "T" + text} {
		for _, layout := range timeLayouts {
			if t, err := time.ParseInLocation(layout, strings.ToUpper(full), now.Location()); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New("expected a date such as 2026-03-01, a time such as 14:30 or 2026-03-01T14:30, or an age such as 7d or 12h")
}

// partWithin returns how much of the record's time lies from since to just before until.
func (r *Record) partWithin(since, until time.Time) float64 {
	if !r.Start.Before(since) && r.End.Before(until) {
		return 1
	}
	length := r.End.Sub(r.Start)
	inside := length - max(since.Sub(r.Start), 0) - max(r.End.Sub(until), 0)
	if length == 0 || !r.End.After(since) || !r.Start.Before(until) {
		return 0
	}
	return float64(inside) / float64(length)
}
