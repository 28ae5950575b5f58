package sensor

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const maxModelLength = 32

var (
	nameWord = regexp.MustCompile(`[A-Za-z0-9]+`)
	// The small letters of K40c and K20Xm tell the cooling; the capitals of V100S and A10G tell another card.
	coolingSuffix = regexp.MustCompile(`^([A-Z]+[0-9]+[A-Z]?)[a-z]+$`)
	packaging     = regexp.MustCompile(`^(nvidia|tesla|geforce|quadro|grid|gpu|edition|generation|pcie|nvl|sxm[0-9]*|[0-9]+gb?)$`)
	// A virtual GPU is named for its card, its size and its series: GRID A100-4C.
	virtualProfile = regexp.MustCompile(`(-[0-9]+)+[ABCQ](ME|[0-9])?$`)
	// After the model number only these words make another card, so new packaging needs no new rule.
	variants = []string{"ti", "super", "ada", "laptop", "d"}
)

// ModelOf returns the name that people say for a device: a100 for "NVIDIA A100-SXM4-40GB".
// It holds lower-case letters and digits only, and is empty if the name has none.
func ModelOf(name string) string {
	var model string
	profile := virtualProfile.FindString(name)
	name = strings.TrimSuffix(name, profile)
	numbered := false
	for _, word := range nameWord.FindAllString(name, -1) {
		word = strings.ToLower(coolingSuffix.ReplaceAllString(word, "$1"))
		if packaging.MatchString(word) || numbered && !slices.Contains(variants, word) {
			continue
		}
		model += word
		numbered = numbered || strings.ContainsAny(word, "0123456789")
	}
	model += strings.ToLower(strings.ReplaceAll(profile, "-", ""))
	return model[:min(len(model), maxModelLength)]
}

func (p Policy) model(name string) string {
	model := ModelOf(name)
	return cmp.Or(p.Rename[strings.ToLower(name)], p.Rename[model], model)
}
