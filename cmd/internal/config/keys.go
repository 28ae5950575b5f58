package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

var (
	errUnknown = errors.New("unknown setting")

	complexName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.]*$`)
	cardName    = regexp.MustCompile(`^(([[:xdigit:]]+:){1,2}[[:xdigit:]]{2}\.[0-7]|[^:]*[A-Za-z][^:]*)$`)
	baseName    = regexp.MustCompile(`^[^/]+$`)
	modelWord   = regexp.MustCompile(`^[a-z0-9_]*[a-z][a-z0-9_]*$`)
)

func (s *Settings) set(key []string, v value) error {
	if key[0] == "rename" || key[0] == "score" || key[0] == "rate" {
		return s.setByModel(key, v)
	}
	if len(key) > 1 {
		return errUnknown
	}
	switch key[0] {
	case "interval":
		return keep(&s.Interval)(v.duration(10*time.Millisecond, 5*time.Minute))
	case "window":
		return keep(&s.Window)(v.duration(100*time.Millisecond, time.Hour))
	case "timeout":
		return keep(&s.Timeout)(v.duration(100*time.Millisecond, time.Hour))
	case "host":
		if v.kind == unstable.String && v.text == "" {
			return nil
		}
		return keep(&s.Report.Host)(v.matching(validHost, "a host name"))
	case "consumable":
		return keep(&s.Report.Consumable)(v.matching(func(name string) bool {
			return name == "" || len(name) <= 64 && complexName.MatchString(name) && !loadvalue.Reserved(name) && name != "slots"
		}, `a name of letters, digits, _ and . that no other load value has, or ""`))
	case "per_device":
		return keep(&s.Report.PerDevice)(v.boolean())
	case "legacy":
		return keep(&s.Report.Legacy)(list(v, func(v value) (string, error) { return v.oneOf(loadvalue.LegacySets()...) }))
	case "expected":
		return keep(&s.Policy.Expected)(v.integer(0, sensor.MaxCards))
	case "exclude":
		return keep(&s.Policy.Exclude)(list(v, func(v value) (string, error) {
			text, err := v.matching(cardName.MatchString, "a UUID, a bus id such as 0000:3b:00.0, or a model (an index can change)")
			return strings.ToLower(text), err
		}))
	case "ignore_processes":
		return keep(&s.Policy.IgnoreProcesses)(list(v, func(v value) (string, error) {
			return v.matching(baseName.MatchString, "a program's name, with no directory")
		}))
	case "idle_memory":
		return keep(&s.Policy.IdleMemory)(ParseSize(v.text))
	case "desktop_memory":
		return keep(&s.Policy.DesktopMemory)(ParseSize(v.text))
	case "score_by":
		rate, err := v.oneOf(string(sensor.FP32), string(sensor.Tensor), string(sensor.FP64))
		return keep(&s.Policy.ScoreBy)(sensor.Rate(rate), err)
	case "fatal_xids":
		return keep(&s.Policy.FatalXids)(list(v, func(v value) (int, error) { return v.integer(1, 9999) }))
	case "share":
		return keep(&s.Policy.Share)(v.boolean())
	case "max_shares":
		return keep(&s.Policy.MaxShares)(v.integer(1, 1024))
	case "visible_devices":
		form, err := v.oneOf("uuid", "index")
		return keep(&s.VisibleByIndex)(form == "index", err)
	case "fence":
		return keep(&s.Fence)(v.boolean())
	case "log":
		if strings.EqualFold(v.text, Syslog) {
			s.Log = Syslog
			return nil
		}
		return keep(&s.Log)(v.matching(filepath.IsAbs, `"syslog" or an absolute path`))
	case "nvml_library":
		return keep(&s.Library)(v.matching(func(name string) bool {
			return filepath.IsAbs(name) || name != "" && !strings.Contains(name, "/")
		}, "a library's name or an absolute path"))
	case "sysfs_root":
		return keep(&s.SysfsRoot)(v.directory())
	case "run_dir":
		return keep(&s.RunDir)(v.directory())
	case "state_dir":
		return keep(&s.StateDir)(v.directory())
	case "records_dir":
		if strings.EqualFold(v.text, recordsOff) {
			v.text = recordsOff
		}
		return keep(&s.RecordsDir)(v.matching(func(path string) bool {
			return path == "" || path == recordsOff || filepath.IsAbs(path)
		}, `an absolute path, "off" or ""`))
	case "idle_after":
		return keep(&s.IdleAfter)(v.duration(100*time.Millisecond, 30*24*time.Hour))
	case "job_summary":
		return keep(&s.JobSummary)(v.boolean())
	}
	if lower := strings.ToLower(key[0]); lower != key[0] {
		return fmt.Errorf("%w (names are lower case)", errUnknown)
	}
	return s.Duties.set(key[0], v)
}

func (s *Settings) setByModel(key []string, v value) error {
	if len(key) == 1 {
		return v.expect(unstable.Table, "a ["+key[0]+"] section")
	}
	// An unquoted device name with dots arrives in pieces.
	model := strings.ToLower(strings.Join(key[1:], "."))
	if !errors.Is(new(Settings).set([]string{model}, v), errUnknown) {
		return fmt.Errorf("this is a setting, not a model: move it above [%s]", key[0])
	}
	if key[0] == "rename" {
		word, err := value{kind: v.kind, text: strings.ToLower(v.text)}.matching(func(word string) bool {
			_, free := loadvalue.ModelIn("gpu." + word)
			return len(word) <= 32 && modelWord.MatchString(word) && free
		}, "a word of up to 32 letters, digits and _ that no other load value ends in")
		if err == nil {
			s.Policy.Rename[model] = word
		}
		return err
	}
	if key[0] == "rate" {
		if !modelWord.MatchString(model) {
			return errors.New("expected a model as gpusensor cluster prints it, such as h100")
		}
		price, err := v.price()
		if err == nil {
			s.Rates[model] = price
		}
		return err
	}
	score, err := strconv.ParseFloat(v.text, 64)
	if valid := err == nil && score > 0 && score < sensor.MaxScore; !valid {
		return v.wanted(fmt.Sprintf("a number above 0 and under %d", sensor.MaxScore))
	}
	s.Policy.Score[model] = score
	return nil
}

// keep leaves a setting as it was if its new value is bad.
func keep[T any](setting *T) func(T, error) error {
	return func(v T, err error) error {
		if err == nil {
			*setting = v
		}
		return err
	}
}

func list[T any](v value, read func(value) (T, error)) (items []T, err error) {
	err = v.expect(unstable.Array, "a list in [brackets]")
	for _, element := range v.items {
		item, itemErr := read(element)
		items, err = append(items, item), cmp.Or(err, itemErr)
	}
	return items, err
}

func (v value) wanted(what string) error {
	if v.text == "" && v.kind != unstable.String {
		return errors.New("expected " + what)
	}
	return fmt.Errorf("expected %s, not %q", what, clip(v.text))
}

func (v value) expect(kind unstable.Kind, what string) error {
	if v.kind != kind {
		return v.wanted(what)
	}
	return nil
}

func (v value) matching(valid func(string) bool, what string) (string, error) {
	if v.kind != unstable.String || !valid(v.text) {
		return "", v.wanted(what)
	}
	return v.text, nil
}

func (v value) directory() (string, error) { return v.matching(filepath.IsAbs, "an absolute path") }

func (v value) oneOf(words ...string) (string, error) {
	word := strings.ToLower(v.text)
	if !slices.Contains(words, word) {
		return "", v.wanted(strings.Join(words, " or "))
	}
	return word, nil
}

func (v value) boolean() (bool, error) {
	word, err := v.oneOf("true", "false")
	return word == "true", err
}

func (v value) integer(least, most int) (int, error) {
	n, err := strconv.Atoi(v.text)
	if err != nil || n < least || n > most {
		return 0, v.wanted(fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return n, nil
}

func (v value) duration(least, most time.Duration) (time.Duration, error) {
	d, err := ParseDuration(v.text)
	if err != nil || d < least || d > most {
		return 0, v.wanted(fmt.Sprintf(`a duration such as "5s", from %v to %v`, least, most))
	}
	return d, nil
}
