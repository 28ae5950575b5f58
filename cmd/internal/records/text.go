package records

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpusensor/format"
	"gpusensor/sensor"
)

func stamp(t time.Time) string { return t.Local().Format(time.DateTime) }

func figure(layout string, x *float64) string {
	if x == nil {
		return "-"
	}
	return fmt.Sprintf(layout, *x)
}

func span(seconds *float64) string {
	if seconds == nil {
		return "-"
	}
	return format.Span(time.Duration(*seconds * float64(time.Second)))
}

func gibibytes(bytes *uint64) string {
	if bytes == nil {
		return "-"
	}
	return strconv.FormatFloat(Round(float64(*bytes)/sensor.Gibibyte, 1), 'f', -1, 64)
}

func energy(joules *float64) string {
	switch {
	case joules == nil:
		return "-"
	case *joules < 3.6e6:
		return fmt.Sprintf("%.1f Wh", *joules/3600)
	}
	return fmt.Sprintf("%.1f kWh", *joules/3.6e6)
}

// sparkline has _ for no work, and a blank where nothing is known.
func sparkline(curve []int) string {
	blocks := []rune("▁▂▃▄▅▆▇█")
	var line strings.Builder
	for _, percent := range curve[:min(len(curve), MostPoints)] {
		switch {
		case percent < 0:
			line.WriteRune(' ')
		case percent < IdlePercent:
			line.WriteRune('_')
		default:
			line.WriteRune(blocks[min(percent, 99)*len(blocks)/100])
		}
	}
	return line.String()
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
