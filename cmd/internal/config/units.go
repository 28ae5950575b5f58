package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var sizeText = regexp.MustCompile(`^([0-9]+(?:\.[0-9]*)?) ?(?:([kmgtKMGT])([iI][bB])?)?$`)

// ParseSize reads bytes with Grid Engine's suffixes, where G is 2^30 and g is 10^9, or with KiB to TiB.
func ParseSize(text string) (uint64, error) {
	parts := sizeText.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf(`expected a size such as "512M" or "2GiB", not %q`, clip(text))
	}
	size, err := strconv.ParseFloat(parts[1], 64)
	if unit := parts[2]; unit != "" {
		base := 1024.0
		if unit == strings.ToLower(unit) && parts[3] == "" {
			base = 1000
		}
		size *= math.Pow(base, float64(1+strings.Index("kmgt", strings.ToLower(unit))))
	}
	if err != nil || size >= 1<<62 {
		return 0, fmt.Errorf("the size %q is too large", clip(text))
	}
	return uint64(math.Round(size)), nil
}

var inDays = regexp.MustCompile(`^([0-9]{1,4}(?:\.[0-9]+)?)([dwDW])$`)

// ParseDuration reads Go's form, such as 1m30s, or plain seconds, days or weeks.
func ParseDuration(text string) (time.Duration, error) {
	if parts := inDays.FindStringSubmatch(text); parts != nil {
		days, err := strconv.ParseFloat(parts[1], 64)
		if strings.EqualFold(parts[2], "w") {
			days *= 7
		}
		return time.Duration(days * float64(24*time.Hour)), err
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	return time.ParseDuration(strings.ToLower(text))
}
