package render

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable replaces whatever could move a cursor, end a line or reorder text.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
}

// Word makes text safe as a load value, and as part of qconf's lists.
func Word(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == ',' || r == '\\' {
			return '_'
		}
		return r
	}, text)
}

// Whole writes a number, or "" for nil.
func Whole[T int | uint64](n *T) string {
	if n == nil {
		return ""
	}
	return strconv.FormatInt(int64(*n), 10)
}

// Decimal writes all digits and no exponent, or "" for nil.
func Decimal(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', -1, 64)
}

// OneDecimal writes one digit after the point, or "" for nil.
func OneDecimal(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', 1, 64)
}

// Scaled divides a figure that may be unknown.
func Scaled[T int | uint64 | float64](n *T, divisor float64) *float64 {
	if n == nil {
		return nil
	}
	return new(float64(*n) / divisor)
}
