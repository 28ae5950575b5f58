package why

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

func spec(name string, mib uint64, cc sensor.Capability, cores, clock, memClock, bits int, instances ...string) sensor.Device {
	d := sensor.Device{
		Identity: sensor.Identity{Name: name, MIG: len(instances) > 0},
		Spec:     sensor.Spec{Capability: &cc, Cores: &cores, MaxClockMHz: &clock, MaxMemClockMHz: &memClock, MemBusBits: &bits},
		Usage:    sensor.Usage{Listed: true, Memory: &sensor.Memory{Total: mib << 20, Free: mib << 20}},
	}
	for _, profile := range instances {
		size := map[string]uint64{"1g.10gb": 9728 << 20, "1g.10gb+me": 9728 << 20, "3g.40gb": 40192 << 20}[profile]
		d.Instances = append(d.Instances, sensor.Instance{Profile: profile, Usage: sensor.Usage{Listed: true, Memory: &sensor.Memory{Total: size, Free: size}}})
	}
	return d
}

var kinds = map[string]sensor.Device{
	"t4":    spec("Tesla T4", 15360, sensor.Capability{Major: 7, Minor: 5}, 2560, 1590, 5001, 256),
	"a100":  spec("NVIDIA A100-SXM4-40GB", 40960, sensor.Capability{Major: 8}, 6912, 1410, 1215, 5120),
	"l40s":  spec("NVIDIA L40S", 46068, sensor.Capability{Major: 8, Minor: 9}, 18176, 2520, 9001, 384),
	"h100":  spec("NVIDIA H100 80GB HBM3", 81559, sensor.Capability{Major: 9}, 16896, 1980, 2619, 5120),
	"split": spec("NVIDIA A100-SXM4-80GB", 81920, sensor.Capability{Major: 8}, 6912, 1410, 1593, 5120, "3g.40gb", "1g.10gb", "1g.10gb", "1g.10gb+me"),
}

// node is a host as its sensor sees it.
type node struct {
	parts    bool // some node of its cell shares a card
	reading  sensor.Reading
	claims   sensor.Claims
	settings config.Settings
	queue    string // its state
}

func newNode(share bool, cards ...string) *node {
	n := &node{settings: config.Source{Host: "n"}.Defaults(), claims: sensor.Claims{Drains: map[string]sensor.Drain{}}}
	n.settings.Policy.Share, n.reading.Driver = share, sensor.Driver{Status: sensor.OK, CUDA: new(12040)}
	for i, kind := range cards {
		d := kinds[kind]
		d.Index, d.UUID, d.BusID = i, fmt.Sprint("GPU-", i), fmt.Sprintf("0000:%02x:00.0", i)
		d.Instances = append([]sensor.Instance(nil), d.Instances...)
		for j := range d.Instances {
			d.Instances[j].UUID = fmt.Sprint("MIG-", i, "-", j)
		}
		n.reading.Devices = append(n.reading.Devices, d)
	}
	return n
}

func (n *node) snapshot() *sensor.Snapshot {
	return sensor.Decide(n.reading, n.claims, n.settings.Policy, nil)
}

func (n *node) hold(owner string, g sensor.Grant) {
	n.claims.Jobs = append(n.claims.Jobs, sensor.Job{ID: fmt.Sprint(len(n.claims.Jobs)+1, ".1"), Grant: &g, Info: sensor.JobInfo{Owner: owner}})
}

// fakeScheduler passes the nodes' real reports on as qhost would. Its books know of no further cards.
type fakeScheduler struct {
	nodes   []*node
	outputs map[string]string // of other commands, by how they begin
	policy  *sge.Policy
}

func (f fakeScheduler) Policy() (sge.Policy, error) { return *f.policy, nil }

func (f fakeScheduler) QuotaSets() (string, error) { return f.outputs["qconf -srqs"], nil }

func (f fakeScheduler) Reservations(complexes sge.Complexes) ([]sge.Reservation, error) {
	return sge.ParseReservations(f.outputs["qrstat"], complexes)
}

func (fakeScheduler) Configuration() (sge.Complexes, sge.Object, error) {
	return sge.Complexes{}, sge.Object{{Name: "max_reservation", Value: "32"}}, nil
}

func (f fakeScheduler) Run(name string, args ...string) (string, error) {
	for command, out := range f.outputs {
		if strings.HasPrefix(name+" "+strings.Join(args, " "), command) {
			return out, nil
		}
	}
	if name == "qstat" {
		return "<job_info/>", nil
	} else if name != "qhost" {
		return "", errors.New("no such object")
	}
	text := "<qhost>"
	for i, n := range f.nodes {
		text += fmt.Sprintf("<host name='n%d'>", i+1)
		for line := range strings.Lines(string(loadvalue.Report(n.snapshot(), n.settings.Report))) {
			if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); len(parts) == 3 {
				text += fmt.Sprintf("<resourcevalue name='%s' dominance='hl'>%s</resourcevalue>", parts[1], parts[2])
			}
		}
		text += "<queue name='q'><queuevalue name='slots'>8</queuevalue><queuevalue name='state_string'>" + n.queue + "</queuevalue></queue></host>"
	}
	return text + "</qhost>", nil
}

func (f fakeScheduler) Select(job sge.Job) (queues []string, err error) {
	if strings.Contains(Text(job.Resources), totalName) {
		return nil, nil
	}
	for i := range f.nodes {
		queues = append(queues, fmt.Sprint("q@n", i+1))
	}
	return queues, nil
}

func (fakeScheduler) WithoutLoads(job sge.Job, _ string) sge.Job { return job }

func (fakeScheduler) AllocationRule(pe string) string {
	if pe == "smp" {
		return "$pe_slots"
	}
	return "$fill_up"
}

func newCell(nodes ...*node) *Cell {
	for _, n := range nodes {
		n.parts = slices.ContainsFunc(nodes, func(other *node) bool {
			return len(other.snapshot().Select(func(c *sensor.Card) bool { return c.Shareable })) > 0
		})
	}
	c := &Cell{names: nodes[0].settings.Report, assigns: true, rules: map[string]string{}, scheduler: fakeScheduler{nodes, map[string]string{}, new(sge.Policy)}}
	complexes := loadvalue.Complexes(c.names, 1, []string{"a100", "h100", "l40s", "t4"})
	for _, profile := range []string{"1g.10gb", "1g.10gb_me", "3g.40gb"} {
		complexes = append(complexes, loadvalue.ProfileComplex(profile))
	}
	for _, defined := range complexes {
		c.Complexes.Rows = c.Complexes.Rows.With(defined.Name, strings.Join(defined.Columns(), " "))
	}
	return c
}

// job reads options such as "-pe smp 4 -l gpu=1", or a bare request.
func (c *Cell) job(options string) (job sge.Job) {
	words := strings.Fields(strings.ReplaceAll(options, "'", ""))
	job.Slots = 1
	if words[0] == "-pe" {
		job.PE = words[1]
		job.SetRange(words[2])
	}
	job.Resources = c.Complexes.Requests(words[len(words)-1])
	return job
}
