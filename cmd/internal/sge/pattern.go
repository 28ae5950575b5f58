package sge

import (
	"fmt"
	"path"
	"strings"
)

const maxPatternLength = 2048 // Grid Engine's own limit

// Matcher tells whether a value meets a request.
type Matcher func(value string) bool

// ParsePattern reads a RESTRING request: wildcard patterns joined by |, & and !, with brackets.
func ParsePattern(text string) (Matcher, error) {
	if len(text) > maxPatternLength {
		return nil, fmt.Errorf("the pattern is longer than %d bytes", maxPatternLength)
	}
	p := &patternParser{rest: text}
	m := p.either()
	if p.broken || strings.TrimSpace(p.rest) != "" {
		return nil, fmt.Errorf("%q is not a valid pattern", text)
	}
	return m, nil
}

type patternParser struct {
	rest   string
	broken bool
}

func (p *patternParser) accept(operator string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " "), operator)
	return found
}

func (p *patternParser) either() Matcher {
	left := p.both()
	if !p.accept("|") {
		return left
	}
	right := p.either()
	return func(v string) bool { return left(v) || right(v) }
}

func (p *patternParser) both() Matcher {
	left := p.term()
	if !p.accept("&") {
		return left
	}
	right := p.both()
	return func(v string) bool { return left(v) && right(v) }
}

func (p *patternParser) term() Matcher {
	if p.accept("!") {
		inner := p.term()
		return func(v string) bool { return !inner(v) }
	}
	if p.accept("(") {
		inner := p.either()
		p.broken = !p.accept(")") || p.broken
		return inner
	}
	end := 0
	for inClass := false; end < len(p.rest) && (inClass || !strings.ContainsRune("|&!() ", rune(p.rest[end]))); end++ {
		inClass = p.rest[end] == '[' || inClass && p.rest[end] != ']'
	}
	glob := strings.ReplaceAll(p.rest[:end], "[!", "[^")
	_, err := path.Match(glob, "")
	p.rest, p.broken = p.rest[end:], p.broken || err != nil || glob == ""
	return func(v string) bool {
		matched, _ := path.Match(glob, v)
		return matched
	}
}
