// Package htcondor serves HTCondor's GPU inventory and monitor interfaces from a snapshot.
package htcondor

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format"
)

// literal is a value in ClassAd syntax. The empty one is unknown.
type literal string

const undefined literal = "undefined"

// ad holds attributes by name. Unknown ones are not in it.
type ad map[string]literal

func (a ad) set(name string, value literal) {
	if value != "" {
		a[name] = value
	}
}

func (a ad) names() []string { return slices.Sorted(maps.Keys(a)) }

// nested returns the ad on one line, as the startd needs it, with any leading attributes first.
func (a ad) nested(leading ...string) literal {
	for _, name := range a.names() {
		leading = append(leading, name+"="+string(a[name]))
	}
	return literal("[ " + strings.Join(leading, "; ") + "; ]")
}

// text replaces quotes and backslashes, which HTCondor's two ClassAd parsers escape differently,
// and $, which a configuration file would expand.
func text(s string) literal {
	if s == "" {
		return ""
	}
	return literal(`"` + strings.NewReplacer(`"`, "'", `\`, "/", "$", "?").Replace(format.Printable(s)) + `"`)
}

func integer[T int | uint64](n *T) literal {
	if n == nil {
		return ""
	}
	return literal(strconv.FormatInt(int64(*n), 10))
}

func fixed[T int | float64](x *T, decimals int) literal {
	if x == nil {
		return ""
	}
	return literal(strconv.FormatFloat(float64(*x), 'f', decimals, 64))
}

func boolean(b bool) literal { return literal(strconv.FormatBool(b)) }

const mebibyte = 1 << 20

func mebibytes(bytes uint64) literal { return share(bytes, 1) }

// share returns one of so many parts, in MiB.
func share(bytes uint64, parts int) literal {
	return integer(new((bytes + mebibyte/2) / mebibyte / uint64(parts)))
}
