package fence

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	cardMajor = 195
	// Higher minors are the driver's own, such as nvidiactl.
	cardMinors = 248
)

// Opening is a card, or one MIG instance on it.
type Opening struct {
	Minor    int  // of /dev/nvidiaN, which is not the card's index
	Instance *int // the GPU instance's id
}

// device is a character device.
type device struct{ major, minor int }

// closed lists all other cards, and the other instances on the cards that are open.
func closed(openings []Opening, root string) (denied []device, err error) {
	for minor := range cardMinors {
		if !slices.ContainsFunc(openings, func(o Opening) bool { return o.Minor == minor }) {
			denied = append(denied, device{cardMajor, minor})
		}
	}
	if !slices.ContainsFunc(openings, func(o Opening) bool { return o.Instance != nil }) {
		return denied, nil
	}
	majors, err := os.ReadFile(filepath.Join(root, "proc/devices"))
	if err != nil {
		return nil, err
	}
	minors, err := os.ReadFile(filepath.Join(root, "proc/driver/nvidia-caps/mig-minors"))
	if err != nil {
		return nil, err
	}
	others, err := otherInstances(openings, string(majors), string(minors))
	return append(denied, others...), err
}

// otherInstances reads lines such as "gpu0/gi1/access 12" and "gpu0/gi1/ci0/access 13".
func otherInstances(openings []Opening, majors, minors string) (denied []device, err error) {
	major := -1
	for line := range strings.Lines(majors) {
		var number int
		if _, err := fmt.Sscanf(line, "%d nvidia-caps\n", &number); err == nil {
			major = number
		}
	}
	if major < 0 {
		return nil, errors.New("the kernel lists no nvidia-caps among its devices")
	}
	for line := range strings.Lines(minors) {
		var card, instance, minor int
		var rest string
		if _, err := fmt.Sscanf(line, "gpu%d/gi%d/%s %d", &card, &instance, &rest, &minor); err != nil {
			continue
		}
		onCard := slices.DeleteFunc(slices.Clone(openings), func(o Opening) bool { return o.Minor != card })
		if len(onCard) > 0 && !slices.ContainsFunc(onCard, func(o Opening) bool { return o.Instance == nil || *o.Instance == instance }) {
			denied = append(denied, device{major, minor})
		}
	}
	return denied, nil
}
