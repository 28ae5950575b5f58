package plan

import (
	"regexp"
	"strings"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
)

var (
	reportingAddress = ConfAt(global, "reporting_params")
	usagePatterns    = regexp.MustCompile(`(?i)\busage_patterns=[^ ,]*`)
	coversOurs       = regexp.MustCompile(`[:|]gpu_?\*(?:[|;]|$)`)
)

func (s *Site) readFork(cell *sge.Cell) error {
	help, _ := cell.Run("qconf", "-help") // whose first line names the product
	s.hasPatterns = strings.HasPrefix(help, "OCS ") || strings.HasPrefix(help, "GCS ")
	return nil
}

// WantPatterns lets the figures that the sensors add to a job's usage pass into the accounting.
func (p *Planner) WantPatterns(want Values) {
	if !p.Site.hasPatterns || !p.Summary {
		p.Log.restore(want, p.Site.Values, func(a Address) bool { return a == reportingAddress })
		return
	}
	params := p.Site.Values[reportingAddress]
	switch patterns := usagePatterns.FindString(params); {
	case coversOurs.MatchString(patterns):
	case patterns != "":
		want[reportingAddress] = strings.Replace(params, patterns, patterns+";gpusensor:"+records.AccountingPattern, 1)
	case sge.IsNone(params):
		want[reportingAddress] = "usage_patterns=gpusensor:" + records.AccountingPattern
	default:
		want[reportingAddress] = params + " usage_patterns=gpusensor:" + records.AccountingPattern
	}
}
