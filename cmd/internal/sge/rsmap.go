package sge

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gpusensor/sensor"
)

// IsMap reports whether a complex is an RSMAP, of which the scheduler grants ids.
func (c Complexes) IsMap(name string) bool { return c.Column(name, ColumnType) == "RSMAP" }

// Map is a host's value of an RSMAP, such as 2(gpu0 gpu1).
type Map []ID

// ID is what the site calls a card in a Map.
type ID string

var (
	// Univa lets an id carry attributes in brackets, and a range of cores behind a colon.
	idExtras = regexp.MustCompile(`\[[^\]]*\]|:\S*`)
	idRange  = regexp.MustCompile(`^([0-9]{1,3})-([0-9]{1,3})$`)
	idIndex  = regexp.MustCompile(`^((?i:gpu)?)([0-9]{1,3})$`)
)

// ParseMap takes a bare count for the ids from 0 up, as the scheduler does.
func ParseMap(value string) (ids Map) {
	count, list, listed := strings.Cut(strings.TrimSuffix(value, ")"), "(")
	if n, _ := strconv.Atoi(count); !listed && n > 0 {
		list = fmt.Sprint("0-", min(n, sensor.MaxCards)-1)
	}
	for word := range strings.FieldsSeq(idExtras.ReplaceAllString(list, "")) {
		bounds := idRange.FindStringSubmatch(word)
		if bounds == nil {
			ids = append(ids, ID(word))
			continue
		}
		first, _ := strconv.Atoi(bounds[1]) // the pattern admits only numbers that fit
		last, _ := strconv.Atoi(bounds[2])
		for n := first; n <= last; n++ {
			ids = append(ids, ID(strconv.Itoa(n)))
		}
	}
	return ids
}

// String returns the value for complex_values.
func (m Map) String() string {
	if len(m) == 0 {
		return "0"
	}
	return fmt.Sprintf("%d(%s)", len(m), strings.Join(m.Words(), " "))
}

// Words returns the ids as text.
func (m Map) Words() (words []string) {
	for _, id := range m {
		words = append(words, string(id))
	}
	return words
}

// ByIndex reports whether the id has the form 2 or gpu2.
func (id ID) ByIndex() bool { return idIndex.MatchString(string(id)) }

// Names reports whether the id stands for a card. A UUID may be cut short after its first group, as CUDA allows.
func (id ID) Names(index int, uuid string) bool {
	if match := idIndex.FindStringSubmatch(string(id)); match != nil {
		n, _ := strconv.Atoi(match[2])
		return n == index
	}
	return len(id) >= len("GPU-12345678") && strings.HasPrefix(strings.ToLower(uuid), strings.ToLower(string(id)))
}

// For returns a card's id in the same form as this one.
func (id ID) For(index int, uuid string) ID {
	if match := idIndex.FindStringSubmatch(string(id)); match != nil {
		return ID(match[1] + strconv.Itoa(index))
	}
	return ID(uuid)
}
