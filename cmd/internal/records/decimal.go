package records

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
)

// Hours are in millionths.
type Hours int64

func (h Hours) float() float64 { return float64(h) / 1e6 }

func (h Hours) String() string { return strconv.FormatFloat(h.float(), 'f', -1, 64) }

// MarshalJSON writes a number.
func (h Hours) MarshalJSON() ([]byte, error) { return []byte(h.String()), nil }

// Cost is in hundredths of the site's currency.
type Cost int64

func (c Cost) String() string { return fmt.Sprintf("%d.%02d", c/100, c%100) }

// MarshalJSON writes a number.
func (c Cost) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }

// apportion divides each amount by a unit, and rounds so that the parts add up to their sum, rounded: those with the largest remainders go up.
func apportion(amounts []*big.Int, unit int64) []int64 {
	parts, remainders, order := make([]int64, len(amounts)), make([]int64, len(amounts)), make([]int, len(amounts))
	var left int64
	for i, amount := range amounts {
		part, remainder := new(big.Int).QuoRem(amount, big.NewInt(unit), new(big.Int))
		parts[i], remainders[i], order[i], left = part.Int64(), remainder.Int64(), i, left+remainder.Int64()
	}
	slices.SortStableFunc(order, func(a, b int) int { return int(remainders[b] - remainders[a]) })
	for _, i := range order[:(left+unit/2)/unit] {
		parts[i]++
	}
	return parts
}
