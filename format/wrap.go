package format

import (
	"regexp"
	"strings"
)

// margin is a line's indent, and then any label that two spaces set apart.
var margin = regexp.MustCompile(`^ +(\S.{0,15}?  +)?`)

// Wrap breaks a line between words, unless width is 0. The further lines begin below its text.
func Wrap(line string, width int) (lines []string) {
	hang := strings.Repeat(" ", min(len(margin.FindString(line)), width/2))
	for width > 0 {
		end := endOfRoom(line, width)
		if end == len(line) {
			break
		}
		if space := strings.LastIndexByte(line[:end+1], ' '); space > len(hang) && strings.TrimSpace(line[:space]) != "" {
			end = space
		}
		lines = append(lines, strings.TrimRight(line[:end], " "))
		if line = hang + strings.TrimLeft(line[end:], " "); line == hang {
			return lines
		}
	}
	return append(lines, line)
}

// endOfRoom returns how many bytes fit. East Asian scripts and emoji, which begin at firstWide, may take two columns.
func endOfRoom(text string, width int) int {
	const firstWide = '\u2600'
	for i, r := range text {
		if width--; r >= firstWide {
			width--
		}
		if width < 0 {
			return i
		}
	}
	return len(text)
}
