package loadvalue

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpusensor/sensor/alloc"
)

// KeepName is the fixed value in which manage tells a host to keep its cards, and KeptName the load value by which the host confirms that.
const (
	KeepName = "gpu_keep"
	KeptName = "gpu_kept_for"
)

// FormatKeep writes 1/JOB/CARDS/SINCE/RENEWED/INDEX+INDEX, with the times in seconds.
func FormatKeep(k alloc.Keep) string {
	indices := make([]string, len(k.Among))
	for i, index := range k.Among {
		indices[i] = strconv.Itoa(index)
	}
	return fmt.Sprintf("1/%s/%d/%d/%d/%s", k.Job, k.Cards, k.Since.Unix(), k.Renewed.Unix(), strings.Join(indices, "+"))
}

// ParseKeep returns nil for a value that it cannot read, since no card may be held back without end.
func ParseKeep(text string) *alloc.Keep {
	var job, since, renewed uint32
	var k alloc.Keep
	var indices string
	if _, err := fmt.Sscanf(text, "1/%d/%d/%d/%d/%s", &job, &k.Cards, &since, &renewed, &indices); err != nil {
		return nil
	}
	k.Job, k.Since, k.Renewed = fmt.Sprint(job), time.Unix(int64(since), 0), time.Unix(int64(renewed), 0)
	for word := range strings.SplitSeq(indices, "+") {
		index, err := strconv.Atoi(word)
		if err != nil {
			return nil
		}
		k.Among = append(k.Among, index)
	}
	return &k
}
