package gridengine

import (
	"regexp"
	"strconv"
	"strings"
)

// Quota is a rule of a resource quota set.
type Quota struct {
	Name   string // such as gpus_per_user/1
	Text   string
	Limits Object
}

var quotaName = regexp.MustCompile(`exceeds limit .* in rule (?:"|&quot;)([^"&]+)`)

// ExceededQuotas returns the names of the rules that the scheduler's messages blame.
func ExceededQuotas(messages string) (names []string) {
	for _, match := range quotaName.FindAllStringSubmatch(strings.ReplaceAll(messages, "exceeds", "\nexceeds"), -1) {
		names = append(names, match[1])
	}
	return names
}

// ParseQuotas reads the output of qconf -srqs.
func ParseQuotas(text string) (quotas []Quota) {
	for _, set := range ParseObjects(text, "name") {
		number := 0
		for _, a := range set {
			if a.Name != "limit" {
				continue
			}
			number++
			name, words := strconv.Itoa(number), strings.Fields(a.Value)
			if len(words) > 1 && words[0] == "name" {
				name = words[1]
			}
			_, limits, _ := strings.Cut(" "+a.Value, " to ")
			quotas = append(quotas, Quota{set.Get("name") + "/" + name, "limit " + a.Value, ParseList(limits, ",")})
		}
	}
	return quotas
}

// ParseQuotaUse reads the output of qquota -xml: what is in use, by the rule's name.
func ParseQuotaUse(text string) map[string]Object {
	var document struct {
		Rules []struct {
			Name   string `xml:"name,attr"`
			Limits []struct {
				Name  string `xml:"resource,attr"`
				Value string `xml:"value,attr"`
			} `xml:"limit"`
		} `xml:"qquota_rule"`
	}
	_ = newDecoder(text).Decode(&document) // it is only advice
	use := map[string]Object{}
	for _, rule := range document.Rules {
		for _, limit := range rule.Limits {
			use[rule.Name] = use[rule.Name].With(limit.Name, limit.Value)
		}
	}
	return use
}
