package format

import (
	"encoding/json"
	"io"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
)

// jsonVersion rises only if a key changes its meaning or goes. New keys may appear at any time.
const jsonVersion = 1

type hostJSON struct {
	Version   int        `json:"version"`
	Timestamp string     `json:"timestamp"`
	Host      string     `json:"host"`
	Source    string     `json:"source"`
	Status    string     `json:"status"`
	Reason    string     `json:"reason,omitempty"`
	Warning   string     `json:"warning,omitempty"`
	Driver    string     `json:"driver_version,omitempty"`
	CUDA      string     `json:"cuda_version,omitempty"`
	Offer     offerJSON  `json:"offer"`
	GPUs      []cardJSON `json:"gpus"`
}

type offerJSON struct {
	Cards      int            `json:"cards"`
	ByModel    map[string]int `json:"cards_by_model,omitempty"`
	ShareBytes uint64         `json:"share_bytes"`
	Part       float64        `json:"part_of_card,omitempty"`
	ByProfile  map[string]int `json:"mig_instances_by_profile,omitempty"`
}

type cardJSON struct {
	Index int    `json:"index"`
	BusID string `json:"bus_id,omitempty"`
	Name  string `json:"name,omitempty"`
	Model string `json:"model,omitempty"`
	unitJSON
	Warnings   []string       `json:"warnings,omitempty"`
	Util       *float64       `json:"util_percent,omitempty"`
	MemUtil    *float64       `json:"memory_util_percent,omitempty"`
	Celsius    *int           `json:"temperature_celsius,omitempty"`
	Watts      *float64       `json:"power_watts,omitempty"`
	Fan        *int           `json:"fan_percent,omitempty"`
	Capability *float64       `json:"compute_capability,omitempty"`
	TFlops     *float64       `json:"fp32_tflops,omitempty"`
	Bandwidth  *float64       `json:"memory_gigabytes_per_second,omitempty"`
	Score      *float64       `json:"score,omitempty"`
	NUMA       *int           `json:"numa_node,omitempty"`
	Fabric     string         `json:"fabric_state,omitempty"`
	SRAM       bool           `json:"sram_threshold_exceeded,omitempty"`
	Recovery   int            `json:"recovery_action,omitempty"`
	Xids       map[int]int    `json:"xids,omitempty"`
	Holders    []holderJSON   `json:"holders,omitempty"`
	Instances  []instanceJSON `json:"mig_instances,omitempty"`
}

type holderJSON struct {
	Job         string   `json:"job"`
	User        string   `json:"user,omitempty"`
	UUID        string   `json:"uuid"`
	IdleSeconds *float64 `json:"idle_seconds,omitempty"`
}

type instanceJSON struct {
	Profile string `json:"profile,omitempty"`
	unitJSON
}

// unitJSON is what a card and a MIG instance have in common.
type unitJSON struct {
	UUID   string `json:"uuid,omitempty"`
	State  string `json:"state,omitempty"`
	Reason string `json:"reason,omitempty"`
	render.MemoryBytes
	Jobs      []string      `json:"jobs,omitempty"`
	Processes []processJSON `json:"processes,omitempty"`
}

type processJSON struct {
	PID     int      `json:"pid"`
	Name    string   `json:"name,omitempty"`
	User    string   `json:"user,omitempty"`
	Job     string   `json:"job,omitempty"`
	Bytes   *uint64  `json:"memory_used_bytes,omitempty"`
	Util    *float64 `json:"util_percent,omitempty"`
	Ignored bool     `json:"ignored,omitempty"`
}

// WriteJSON prints the page as one object on one line.
func WriteJSON(w io.Writer, p Page) error {
	s := p.Snapshot
	host := hostJSON{
		Version: jsonVersion, Timestamp: p.timestamp(), Host: p.Options.Host, Source: p.source(),
		Status: string(s.Status), Reason: render.Printable(s.Reason), Warning: render.Printable(s.Warning),
		Driver: render.Printable(s.Driver.Version), CUDA: cudaVersion(s.Driver),
		Offer: offerJSON{s.Offer.Cards, s.Offer.ByModel, s.Offer.ShareBytes, s.Offer.Part, s.Offer.ByProfile},
		GPUs:  make([]cardJSON, len(s.Cards)),
	}
	for i := range s.Cards {
		c := &s.Cards[i]
		f := c.Figures()
		card := cardJSON{
			Index: c.Index, BusID: render.Printable(c.BusID), Name: render.Printable(c.Name), Model: c.Model,
			unitJSON: p.unitJSON(c.UUID, c.Standing, c.Usage),
			Util:     c.Util, MemUtil: c.MemUtil, Celsius: c.Celsius, Watts: render.Watts(c), Fan: c.FanPercent,
			Capability: f.Capability, TFlops: f.TFlops, Bandwidth: f.Bandwidth, Score: f.Score, NUMA: c.NUMA,
			Fabric: string(c.Health.Fabric), SRAM: c.Health.SRAMThreshold, Recovery: c.Health.Recovery, Xids: map[int]int{},
		}
		for code, count := range c.Xids {
			card.Xids[code] = count.Total()
		}
		for _, warning := range c.Warnings {
			card.Warnings = append(card.Warnings, render.Printable(warning))
		}
		for _, t := range c.Tenants {
			card.Holders = append(card.Holders, holderJSON{render.Printable(t.Job), render.Printable(t.Owner), render.Printable(t.UUID), seconds(t.Idle)})
		}
		for _, in := range c.Instances {
			card.Instances = append(card.Instances, instanceJSON{render.Printable(in.Profile), p.unitJSON(in.UUID, in.Standing, in.Usage)})
		}
		host.GPUs[i] = card
	}
	return json.NewEncoder(w).Encode(host)
}

func (p Page) unitJSON(uuid string, s sensor.Standing, u sensor.Usage) unitJSON {
	unit := unitJSON{
		UUID: render.Printable(uuid), State: string(s.State), Reason: render.Printable(s.Reason),
		MemoryBytes: render.BytesOf(u.Memory), Jobs: jobsOn(s, u),
	}
	for _, process := range u.Processes {
		unit.Processes = append(unit.Processes, processJSON{
			process.PID, render.Printable(process.Name), p.user(process), render.Printable(process.Job), process.Bytes, process.Util, process.Ignored,
		})
	}
	return unit
}
