package htcondor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const maxRepeat = 1024

// idForm is how a whole card is named.
type idForm int

const (
	shortUUID idForm = iota
	fullUUID
	byIndex
)

// Flags are those of condor_gpu_discovery.
type Flags struct {
	Help     bool
	Settings string // from --config FILE, which is ours

	properties, extra, dynamic bool
	flat, mixed, cron, config  bool
	ids                        idForm
	prefix                     string
	devices                    []string
	repeat                     int
	divide, packed             bool
}

// stockFlags gives the length of each flag's shortest accepted abbreviation.
var stockFlags = map[string]int{
	"help": 1, "properties": 1, "extra": 3, "dynamic": 3, "nested": 2, "not-nested": 6, "no-nested": 5,
	"mixed": 3, "hetero": 3, "cron": 4, "config": 6, "repeat": 6, "divide": 6, "packed": 6,
	"short-uuid": 10, "uuid": 2, "by-index": 4, "device": 3, "prefix": 3,
	"tag": 3, "cuda": 4, "hip": 3, "opencl": 6, "nvcuda": 6, "cudart": 6, "simulate": 3,
	"fix-hip-guid": 7, "dirty-environment": 4, "verbose": 4, "diagnostic": 4,
}

// expand returns the flag that arg abbreviates, or "".
func expand(arg string) string {
	word, _, _ := strings.Cut(strings.TrimPrefix(arg, "-"), ":")
	if full, double := strings.CutPrefix(word, "-"); double && stockFlags[full] > 0 {
		return full
	}
	for name, shortest := range stockFlags {
		if strings.HasPrefix(arg, "-") && len(word) >= shortest && strings.HasPrefix(name, word) {
			return name
		}
	}
	return ""
}

// ParseFlags reads the arguments of condor discover.
func ParseFlags(args []string) (f Flags, err error) {
	f.prefix = "CUDA"
	for len(args) > 0 {
		arg, operand := args[0], ""
		args = args[1:]
		take := func() bool {
			if len(args) == 0 || strings.HasPrefix(args[0], "-") {
				return false
			}
			operand, args = args[0], args[1:]
			return true
		}
		if path, ours := strings.CutPrefix(arg, "--config="); ours || arg == "--config" && take() {
			f.Settings = operand
			if ours {
				f.Settings = path
			}
			continue
		}
		name := expand(arg)
		if slices.Contains([]string{"repeat", "divide", "device", "prefix"}, name) {
			take()
		}
		if err := f.set(arg, name, operand); err != nil {
			return f, err
		}
	}
	return f, nil
}

func (f *Flags) set(arg, name, operand string) error {
	switch name {
	case "help":
		f.Help = true
	case "properties":
		f.properties = true
	case "extra":
		f.properties, f.extra = true, true
	case "dynamic":
		f.properties, f.dynamic = true, true
	case "nested", "not-nested", "no-nested":
		f.flat = name != "nested"
	case "mixed", "hetero":
		f.mixed = true
	case "cron":
		f.cron = true
	case "config":
		f.config = true
	case "packed":
		f.packed = true
	case "short-uuid":
		f.ids = shortUUID
	case "uuid":
		f.ids = fullUUID
	case "by-index":
		f.ids = byIndex
	case "repeat", "divide":
		n, err := strconv.Atoi(operand)
		f.divide = name == "divide"
		switch {
		case operand == "" && f.repeat == 0:
			f.repeat = 2
		case operand == "": // the default does not reset a number given earlier
		case err != nil || n < 1 || n > maxRepeat:
			return fmt.Errorf("-%s needs a number from 1 to %d, not %q", name, maxRepeat, operand)
		default:
			f.repeat = n
		}
	case "device":
		f.devices = append(f.devices, splitList(operand)...)
		if operand == "" {
			return fmt.Errorf("%s needs a list of indices or UUIDs", arg)
		}
	case "prefix":
		f.prefix = operand
		if !attributeName.MatchString(operand) {
			return fmt.Errorf("%s needs a word of letters, digits and _, not %q", arg, operand)
		}
	case "":
		return fmt.Errorf("unknown flag %q", arg)
	default:
		return fmt.Errorf("-%s is a flag of condor_gpu_discovery that gpusensor does not support", name)
	}
	return nil
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
