package loadvalue

import (
	"strings"

	"gpusensor/format/internal/render"
)

// maxValueLength fits execd's buffer, which has no bounds check.
const maxValueLength = 999

// sentence is render.Word for text that keeps its blanks.
func sentence(text string) string {
	words := strings.Fields(text)
	for i := range words {
		words[i] = render.Word(strings.ReplaceAll(words[i], ",", ";"))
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
