package plan

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// formula is a sum of load values, each times a factor, as a quota takes it for a limit. The term with no name is a constant.
type formula []term

type term struct {
	name   string
	factor float64
}

func value(name string) formula { return formula{{name, 1}} }

func constant(x float64) formula { return formula{{"", x}} }

func sum(parts ...formula) (total formula) {
	for _, t := range slices.Concat(parts...) {
		if at := slices.IndexFunc(total, func(old term) bool { return old.name == t.name }); at >= 0 {
			total[at].factor += t.factor
		} else {
			total = append(total, t)
		}
	}
	return total
}

func (f formula) times(factor float64) formula {
	f = slices.Clone(f)
	for i := range f {
		f[i].factor *= factor
	}
	return f
}

// String writes plain decimals, since the minus of an exponent would begin a new term. The first term must add a load value.
func (f formula) String() string {
	if first := slices.IndexFunc(f, func(t term) bool { return t.name != "" && t.factor > 0 }); first > 0 {
		f = slices.Concat(f[first:first+1], f[:first], f[first+1:])
	}
	var text strings.Builder
	for _, t := range f {
		sign, factor := "+", strconv.FormatFloat(math.Abs(t.factor), 'f', -1, 64)
		if t.factor < 0 {
			sign = "-"
		}
		switch {
		case t.factor == 0:
		case t.name == "":
			text.WriteString(sign + factor)
		case factor == "1":
			text.WriteString(sign + "$" + t.name)
		default:
			text.WriteString(sign + "$" + t.name + "*" + factor)
		}
	}
	return strings.TrimPrefix(text.String(), "+")
}
