package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"gpusensor/cmd/internal/sge"
)

// Coverage says which hosts manage keeps up to date, and what they had when they were last set up.
type Coverage struct {
	Everywhere bool     `json:"everywhere,omitempty"` // setup has run without --hosts
	Named      []string `json:"named,omitempty"`      // the hosts and groups that --hosts has given
	// Seen has a digest of each host's capacity. It is empty for one that has yet to report any.
	Seen map[string]Digest `json:"seen,omitempty"`
}

// Digest stands for a capacity.
type Digest string

func digestOf(capacity sge.Object) Digest {
	if len(capacity) == 0 {
		return ""
	}
	return Digest(fmt.Sprintf("%.8x", sha256.Sum256([]byte(capacity.List()))))
}

// Cover adds what --hosts names.
func (c *Coverage) Cover(hosts []string) {
	c.Named = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Named, hosts))))
	if c.Everywhere = c.Everywhere || len(hosts) == 0; c.Everywhere {
		c.Named = nil
	}
}

// IsDue reports whether a covered host is new, or reports a capacity that it has not been set up with.
func (c Coverage) IsDue(host string, capacity sge.Object) bool {
	seen, known := c.Seen[host]
	return !known || len(capacity) > 0 && seen != digestOf(capacity)
}

// NoteSeen is for hosts that have been through all stages.
func (p *Planner) NoteSeen(hosts []*Host) {
	if p.Log.Seen == nil {
		p.Log.Seen = map[string]Digest{}
	}
	for _, h := range hosts {
		// A host may have changed, or begun to report, since its capacity was planned.
		want := Values{}
		p.wantCapacities(want, []*Host{h})
		if len(h.Capacity()) > 0 && !p.waits(h) && len(p.Site.Changes(want)) == 0 {
			p.Log.Seen[h.Name] = digestOf(h.Capacity())
		} else {
			p.Log.Seen[h.Name] = ""
		}
	}
}

// NeedsConsent reports whether a change is one that only a person's run of setup makes, since it concerns more than the hosts' hardware.
func (a Address) NeedsConsent() bool {
	return a.Kind == KindScheduler || a.Kind == KindRequest || a.Kind == KindCron || a.Kind == KindConf && a.Object == global
}
