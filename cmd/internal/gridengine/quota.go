package gridengine

import (
	"regexp"
	"slices"
)

// Quota is a rule of a resource quota set, of which something is in use.
type Quota struct {
	Name   string `xml:"name,attr"` // such as gpus_per_user/1
	Limits []struct {
		Name string `xml:"resource,attr"`
		Most string `xml:"limit,attr"`
		Used string `xml:"value,attr"`
	} `xml:"limit"`
}

var quotaName = regexp.MustCompile(`in rule (?:"|&quot;)([^"&]+)`)

// ExceededQuotas returns the names of the rules that the scheduler's messages blame.
func ExceededQuotas(messages string) (names []string) {
	for _, match := range quotaName.FindAllStringSubmatch(messages, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ParseQuotas reads the output of qquota -xml.
func ParseQuotas(text string) []Quota {
	var document struct {
		Rules []Quota `xml:"qquota_rule"`
	}
	_ = newDecoder(text).Decode(&document) // it is only advice
	return document.Rules
}
