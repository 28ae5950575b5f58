package setup

import (
	"io"
	"maps"

	"gpusensor/cmd/internal/plan"
)

// rehearse goes through the stages on a copy of the site, and returns all that they would change.
func (r *run) rehearse() (plan.Values, error) {
	site, record := *r.Site, *r.Log
	site.Values, site.Confs = maps.Clone(site.Values), maps.Clone(site.Confs)
	trial := &run{Planner: r.Planner, cell: silentCell{r.cell}, out: io.Discard}
	trial.Site, trial.Log, trial.Apply = &site, &record, false
	err := trial.stages()
	return r.Site.Changes(site.Values), err
}

// silentCell prints no plan.
type silentCell struct{ cell }

func (silentCell) change(*plan.Site, plan.Values, plan.Kind, bool) error { return nil }

func (silentCell) announce(*plan.Site, bool) error { return nil }
