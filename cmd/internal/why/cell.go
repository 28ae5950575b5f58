// Package why tells whether a request for GPUs can ever be met in a cell, and what it waits for.
//
// It has no rule of its own. It rebuilds each host's snapshot from the host's report, and puts the request
// through request.On and alloc.Choose, as the host's sensor will.
package why

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/cmd/internal/cluster"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

const (
	modelName  = "gpu_model"
	cudaName   = loadvalue.CUDAName
	totalName  = "gpu_total"
	driverName = "gpu_driver"
	slotsName  = "slots"
	// roundingRoom allows for qhost's rounding of sizes.
	roundingRoom = 1.0005
)

// scheduler is what is asked of Grid Engine beyond the hosts' values.
type scheduler interface {
	cluster.Scheduler
	QuotaSets() (string, error)
	Configuration() (sge.Complexes, sge.Object, error)
	Select(sge.Job) ([]string, error)
	WithoutLoads(job sge.Job, host string) sge.Job
	AllocationRule(pe string) string
}

// Cell is a cell's GPUs at one time.
type Cell struct {
	Complexes sge.Complexes
	// Actions are the latest of manage, which an explanation cites.
	Actions []records.Action
	// Standings are the users' under fair share, if that is on.
	Standings map[string]Standing
	names     loadvalue.Options
	assigns   bool
	verifies  bool // it has the JSV
	shares    bool // on some host, so that every host serves a part of a card
	hosts     []*host
	models    map[string]bool // of their cards
	defaulted *sge.Complexes  // those that have a default; nil until they are needed
	listing   sge.Listing
	scheduler scheduler
	quotaSets *[]sge.QuotaSet     // nil until they are needed
	outputs   map[string]output   // by command
	selected  map[string][]string // the queue instances, by what was asked for
	rules     map[string]string   // each allocation_rule that has been asked for
	parallel  map[string]float64  // the free slots of each parallel environment that has been asked for
	claims    map[string][]Claim  // by the request for GPUs, which many waiting jobs have alike
}

type host struct {
	*cluster.Host
	idle    *sensor.Snapshot // with every card well and free
	policy  sge.HostPolicy
	running []sge.Job

	// These are filled in for a Room.
	tenants map[string]sge.Job // by id
	cards   *sensor.Snapshot
}

type output struct {
	text string
	err  error
}

// once runs a command whose answer holds for as long as this reading of the cell.
func (c *Cell) once(name string, args ...string) (string, error) {
	command := fmt.Sprint(name, args)
	out, known := c.outputs[command]
	if !known {
		out.text, out.err = c.scheduler.Run(name, args...)
		c.outputs[command] = out
	}
	return out.text, out.err
}

func (c *Cell) withDefaults(resources []sge.Resource) []sge.Resource {
	if c.defaulted == nil {
		c.defaulted = &sge.Complexes{}
		for _, d := range c.Complexes.Defaults() {
			c.defaulted.Rows = c.defaulted.Rows.With(d.Name, c.Complexes.Rows.Get(d.Name))
		}
	}
	return c.defaulted.WithDefaults(resources)
}

// Open reads the complexes. The hosts come with Read or ReadBriefly.
func Open(ge *sge.Cell, names loadvalue.Options) (*Cell, error) {
	complexes, err := ge.Complexes()
	if err == nil && names.Consumable != "" && complexes.Rows.Get(names.Consumable) == "" {
		err = fmt.Errorf("the cell has no complex %s: it is not set up, or its hosts have other settings (name them with --config)", names.Consumable)
	}
	return &Cell{Complexes: complexes, names: names, assigns: sge.Assigns(ge.Common), verifies: sge.Verifies(ge.Common), scheduler: ge, rules: map[string]string{}}, err
}

// Read learns all about the hosts, their queues and the jobs.
func (c *Cell) Read() error { return c.readAll(sge.AllJobs...) }

// ReadHosts leaves out the jobs.
func (c *Cell) ReadHosts() error { return c.readAll(sge.NoJobs...) }

func (c *Cell) readAll(jobs ...string) (err error) {
	if err = c.read("-F", "-q", "-xml"); err == nil {
		c.listing, err = cluster.ReadLimits(c.scheduler, c.Complexes, c.Hosts(), jobs...)
	}
	running := map[string][]sge.Job{}
	for _, job := range c.listing.Running {
		running[sge.HostOf(job.Queue)] = append(running[sge.HostOf(job.Queue)], job)
	}
	for _, h := range c.hosts {
		h.running = running[h.Name]
	}
	return err
}

// ReadBriefly learns only what Judge needs, which in a large cell is much quicker.
func (c *Cell) ReadBriefly() error {
	var names []string
	for _, row := range c.Complexes.Rows {
		if r := c.Complexes.Resource(row.Name, ""); c.isOurs(r) && loadvalue.General(r.Name) == r.Name {
			names = append(names, r.Name)
		}
	}
	return c.read("-F", strings.Join(names, ","), "-xml")
}

func (c *Cell) read(args ...string) error {
	out, err := c.scheduler.Run("qhost", args...)
	if err != nil {
		return err
	}
	hosts, err := cluster.Read(out)
	c.hosts, c.claims, c.outputs, c.selected = nil, map[string][]Claim{}, map[string]output{}, map[string][]string{}
	c.parallel, c.models = map[string]float64{}, map[string]bool{}
	policy, _ := c.scheduler.Policy() // doctor finds a file that cannot be read
	for i := range hosts {
		c.shares = c.shares || hosts[i].Shares()
		for _, card := range hosts[i].Hardware {
			c.models[card.Model] = true
		}
		c.hosts = append(c.hosts, &host{Host: &hosts[i], idle: idle(hosts[i].Hardware), policy: policy.For(hosts[i].Name)})
	}
	return err
}

// idle takes a card that cannot be read to be like another of its model, or if that is not known, like the first.
func idle(hardware []sensor.Card) *sensor.Snapshot {
	s := &sensor.Snapshot{Offer: sensor.Offer{ByModel: map[string]int{}, ByProfile: map[string]int{}}}
	for _, c := range hardware {
		if at := slices.IndexFunc(hardware, func(like sensor.Card) bool {
			return c.Reported == nil && like.Reported != nil && (c.Model == "" || c.Model == like.Model)
		}); at >= 0 {
			index, uuid := c.Index, c.UUID
			c = hardware[at]
			c.Index, c.UUID = index, uuid
		}
		if c.Reported == nil {
			continue
		}
		s.Cards = append(s.Cards, c)
		s.Offer.ByModel[c.Model]++
		for _, in := range c.Instances {
			s.Offer.ByProfile[in.Kind()]++
		}
	}
	return s
}

// now returns the host's cards as they stand, or nil if it does not say.
func (h *host) now() *sensor.Snapshot {
	s := *h.idle
	s.Cards = slices.Clone(s.Cards)
	for i := range s.Cards {
		c := &s.Cards[i]
		reported := h.card(c.Index)
		if reported == nil {
			return nil
		}
		c.State, c.Room = sensor.State(reported.State), 0
		if reported.RoomBytes != nil && c.Shareable {
			c.Room = *reported.RoomBytes
		}
		if reported.FreeBytes != nil {
			c.Reported = new(*c.Reported)
			c.Reported.FreeMemory = new(float64(*reported.FreeBytes))
		}
		free := map[string]int{}
		for _, p := range reported.MIG {
			free[p.Name] = p.Free
		}
		c.Instances = slices.Clone(c.Instances)
		for j, in := range c.Instances {
			free[in.Kind()]--
			if free[in.Kind()] < 0 {
				c.Instances[j].State = sensor.InJob
			}
		}
	}
	return &s
}

func (h *host) working() bool {
	return h.Status == string(sensor.OK) || h.Status == string(sensor.Degraded)
}

// left returns what the scheduler can still book of a consumable, which is infinite if the host itself has none.
func (h *host) left(name string) float64 {
	if left, known := h.Number(name); known {
		return left
	}
	return math.Inf(1)
}

func (h *host) has(model string) bool {
	return slices.ContainsFunc(h.Hardware, func(c sensor.Card) bool { return c.Model == model })
}

func (h *host) card(index int) *cluster.Card {
	if at := slices.IndexFunc(h.Cards, func(c cluster.Card) bool { return c.Index != nil && *c.Index == index }); at >= 0 {
		return &h.Cards[at]
	}
	return nil
}

// Ours returns the requests that are about GPUs.
func (c *Cell) Ours(resources []sge.Resource) []sge.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(r sge.Resource) bool { return !c.isOurs(r) })
}

func (c *Cell) isOurs(r sge.Resource) bool {
	if _, known := loadvalue.Lookup(r.Name, c.names.Consumable); c.Complexes.Rows.Get(r.Name) != "" {
		model := c.modelOf(r)
		installed := c.hosts == nil || c.models[model]
		return known && (model == "" || r.Consumable != 0 && (installed || loadvalue.SurelyModel(r.Name))) // or it is some complex of the site's
	}
	return c.modelOf(r) != "" || profileOf(r) != ""
}

// modelOf and profileOf return what a request books by name, or "". They allow for capitals, so as to correct them.
func (c *Cell) modelOf(r sge.Resource) string {
	if model, is := loadvalue.ModelIn(strings.ToLower(r.Name)); is && !request.IsCount(r.Name, c.names) {
		return model
	}
	return ""
}

func profileOf(r sge.Resource) string {
	if profile, is := loadvalue.ProfileIn(strings.ToLower(strings.ReplaceAll(r.Name, "+", "_"))); is {
		return profile
	}
	return ""
}

// Text returns requests as people would type them after -l.
func Text(resources []sge.Resource) string {
	resources = slices.Clone(resources)
	for i, r := range resources {
		if r.Name == modelName {
			resources[i].Text = asTyped(r.Text)
		}
	}
	return sge.JoinRequests(resources)
}

func hostNames(hosts []*host) string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name
	}
	return cluster.Some(names, ", ")
}
