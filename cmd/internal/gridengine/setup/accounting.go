package setup

import (
	"fmt"
	"regexp"
	"strings"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/usage"
)

var (
	reportingAddress = address{kindConf, global, "reporting_params"}
	usagePatterns    = regexp.MustCompile(`(?i)\busage_patterns=[^ ,]*`)
	coversOurs       = regexp.MustCompile(`[:|]gpu_?\*(?:[|;]|$)`)
)

func (s *site) readFork(cell *gridengine.Cell) error {
	help, _ := cell.Run("qconf", "-help") // whose first line names the product
	s.hasPatterns = strings.HasPrefix(help, "OCS ") || strings.HasPrefix(help, "GCS ")
	return nil
}

// wantPatterns lets the figures that the sensors add to a job's usage pass into the accounting.
func (p *planner) wantPatterns(want values) {
	if !p.site.hasPatterns || !p.summary {
		p.record.restore(want, p.site.values, func(a address) bool { return a == reportingAddress })
		return
	}
	params := p.site.values[reportingAddress]
	switch patterns := usagePatterns.FindString(params); {
	case coversOurs.MatchString(patterns):
	case patterns != "":
		want[reportingAddress] = strings.Replace(params, patterns, patterns+";gpusensor:"+usage.Pattern, 1)
	case gridengine.IsNone(params):
		want[reportingAddress] = "usage_patterns=gpusensor:" + usage.Pattern
	default:
		want[reportingAddress] = params + " usage_patterns=gpusensor:" + usage.Pattern
	}
}

func (d *doctor) checkPatterns() {
	want := values{}
	d.wantPatterns(want)
	if d.summary && len(d.changes(want)) > 0 {
		d.found(applyCommand, fmt.Sprintf("job_summary is on, but reporting_params has no usage_patterns for %s, so qacct lacks the jobs' GPU figures", usage.Pattern))
	}
}
