package format

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxValueLength fits execd's buffer, which has no bounds check.
const maxValueLength = 999

// Printable replaces whatever could move a cursor, end a line or reorder text.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
}

// word makes text safe as a load value, and as part of qconf's lists.
func word(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == ',' || r == '\\' {
			return '_'
		}
		return r
	}, text)
}

// sentence is word for text that keeps its blanks.
func sentence(text string) string {
	words := strings.Fields(text)
	for i := range words {
		words[i] = word(strings.ReplaceAll(words[i], ",", ";"))
	}
	return joinWithin(words, " ")
}

// joinWithin joins as many whole items as fit in a load value.
func joinWithin(items []string, separator string) string {
	length := -len(separator)
	for i, item := range items {
		length += len(separator) + len(item)
		if length > maxValueLength {
			return strings.Join(items[:i], separator)
		}
	}
	return strings.Join(items, separator)
}

func whole[T int | uint64](n *T) string {
	if n == nil {
		return ""
	}
	return strconv.FormatInt(int64(*n), 10)
}

func decimal(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', -1, 64)
}

func oneDecimal(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', 1, 64)
}

// scaled divides a figure that may be unknown.
func scaled[T int | uint64 | float64](n *T, divisor float64) *float64 {
	if n == nil {
		return nil
	}
	return new(float64(*n) / divisor)
}
