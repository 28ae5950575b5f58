package records

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	inDays      = regexp.MustCompile(`^([0-9]{1,5})([dw])$`)
	inMinutes   = regexp.MustCompile(`^([0-9]+)(m|min)$`)
	timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly, monthLayout}
)

// mostMonths is the largest number before an m that someone may mean as months.
const mostMonths = 24

// ParseMonth returns the first moment of a month such as 2026-03, in the zone of now.
func ParseMonth(text string, now time.Time) (time.Time, error) {
	if strings.EqualFold(text, "last-month") {
		return ParseTime(text, now)
	}
	month, err := time.Parse(monthLayout, strings.TrimSpace(text))
	if err != nil {
		return month, errors.New("expected a month such as 2026-03, or last-month")
	}
	return dayStart(month.Year(), month.Month(), 1, now.Location()), nil
}

// NextMonth returns the first moment of the month after that of t, in its zone.
func NextMonth(t time.Time) time.Time { return dayStart(t.Year(), t.Month()+1, 1, t.Location()) }

// dayStart allows for the zones whose clocks skip midnight.
func dayStart(year int, month time.Month, day int, zone *time.Location) time.Time {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if start.Hour() > 12 {
		_, start = start.ZoneBounds()
	}
	return start
}

// ParseTime reads a date, a time or an age. Without a zone it is in that of now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "today":
		return dayStart(now.Year(), now.Month(), now.Day(), now.Location()), nil
	case "yesterday":
		return dayStart(now.Year(), now.Month(), now.Day()-1, now.Location()), nil
	case "last-month":
		return dayStart(now.Year(), now.Month()-1, 1, now.Location()), nil
	}
	if match := inMinutes.FindStringSubmatch(text); match != nil {
		if n, err := strconv.Atoi(match[1]); err == nil && n <= mostMonths && match[2] == "m" {
			return time.Time{}, fmt.Errorf("%s is ambiguous: give minutes as %dmin, and months as days, such as %dd, or as last-month", text, n, 30*n)
		}
		text = match[1] + "m"
	}
	if match := inDays.FindStringSubmatch(strings.ToLower(text)); match != nil {
		days, _ := strconv.Atoi(match[1]) // the pattern admits only numbers that fit
		if match[2] == "w" {
			days *= 7
		}
		return now.AddDate(0, 0, -days), nil
	}
	if strings.HasSuffix(text, "M") {
		return time.Time{}, errors.New("a capital M is ambiguous: give minutes as 90min, and months as days, such as 90d, or as last-month")
	}
	if age, err := time.ParseDuration(strings.ToLower(text)); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, full := range []string{strings.Replace(text, " ", "T", 1), now.Format(time.DateOnly) + "T" + text} {
		for _, layout := range timeLayouts {
			if t, err := time.ParseInLocation(layout, strings.ToUpper(full), now.Location()); err == nil {
				if day, _ := time.Parse(layout, full); len(layout) <= len(time.DateOnly) {
					t = dayStart(day.Year(), day.Month(), day.Day(), now.Location())
				}
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New("expected a date such as 2026-03-01, a time such as 14:30 or 2026-03-01T14:30, an age such as 7d or 12h, today, yesterday or last-month")
}

// PartWithin returns how much of the record's time lies from since to just before until.
func (r *Record) PartWithin(since, until time.Time) float64 {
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
