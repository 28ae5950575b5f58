package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
	"gpusensor/sensor/sensortest"
)

// scheduler keeps one host's books as Grid Engine does, from the text of its report and of the quota.
type scheduler struct {
	t        require.TestingT
	reading  sensor.Reading
	policy   sensor.Policy
	claims   sensor.Claims
	load     sge.Object
	capacity sge.Object
	limits   sge.Object
	running  []booking // one for each job in claims
	booked   map[string]float64
}

type booking struct {
	name   string
	amount float64
}

var names = loadvalue.Options{Host: "n", Consumable: "gpu"}

func newScheduler(t require.TestingT, r sensor.Reading, policy sensor.Policy) *scheduler {
	s := &scheduler{t: t, reading: r, policy: policy, booked: map[string]float64{}}
	s.report()
	h := &Host{Name: "n", Load: s.load}
	p := &Planner{Names: names, Site: &Site{Hosts: []*Host{h}, Clients: []string{"n"}, Values: Values{}}, Log: &UndoLog{Choices: Choices{Assign: new(true)}}}
	p.Site.Complexes.Header = strings.Fields("#name shortcut type relop requestable consumable default urgency")
	want := Values{}
	require.NoError(t, p.wantComplexes(want, p.needed(p.Site.Hosts)))
	p.wantCapacities(want, p.Site.Hosts)
	p.WantQuotas(want, p.Site.Hosts)
	s.capacity = h.Capacity()
	for _, set := range quotaSets {
		r, _ := parseRules(rulesIn(want[quotaAt(set.name)]))
		s.limits = append(s.limits, sge.ParseList(r["n"], ",")...)
	}
	return s
}

func (s *scheduler) snapshot() *sensor.Snapshot {
	return sensor.Decide(s.reading, s.claims, s.policy, nil)
}

func (s *scheduler) report() {
	s.load = sge.ParseList(regexp.MustCompile(`(?m)^n:([^:]*):`).ReplaceAllString(string(loadvalue.Report(s.snapshot(), names)), "$1="), "\n")
}

func (s *scheduler) value(name string) float64 {
	x, reported := sge.ParseNumber(s.load.Get(name))
	require.True(s.t, reported, name)
	if capacity, limited := sge.ParseNumber(s.capacity.Get(name)); limited {
		return min(x, capacity-s.booked[name])
	}
	return x
}

var (
	formulaForm = regexp.MustCompile(`^\$[\w.]+(\*[\d.]+)?([+-](\$[\w.]+(\*[\d.]+)?|[\d.]+))*$`)
	termForm    = regexp.MustCompile(`([+-]?)(?:\$([\w.]+)\*?)?([\d.]*)`)
)

func (s *scheduler) evaluate(formula string) (total float64) {
	require.Regexp(s.t, formulaForm, formula)
	for _, term := range termForm.FindAllStringSubmatch(formula, -1) {
		x, _ := strconv.ParseFloat(term[1]+cmp.Or(term[3], "1"), 64)
		if term[2] != "" {
			x *= s.value(term[2])
		}
		total += x
	}
	return total
}

func (s *scheduler) admits(b booking) bool {
	return s.load.Get(b.name) != "" && b.amount <= s.value(b.name) && !slices.ContainsFunc(s.limits, func(l sge.Attribute) bool {
		return l.Name == b.name && s.booked[b.name]+b.amount > s.evaluate(l.Value)
	})
}

func (b booking) need() alloc.Need {
	profile, isProfile := loadvalue.ProfileIn(b.name)
	switch {
	case isProfile:
		return alloc.Need{Instances: map[string]int{profile: int(b.amount)}}
	case b.name == loadvalue.ShareName:
		return alloc.Need{ShareBytes: uint64(b.amount)}
	case b.amount < 1:
		return alloc.Need{Part: b.amount, Counted: b.amount}
	}
	return alloc.Need{Cards: int(b.amount), Counted: b.amount}
}

// dispatch books a job if the scheduler would, and says whether the host could grant it.
func (s *scheduler) dispatch(b booking) (admitted, fits bool) {
	g, err := alloc.Choose(s.snapshot(), b.need())
	if admitted = s.admits(b); admitted && err == nil {
		s.booked[b.name] += b.amount
		s.running, s.claims.Jobs = append(s.running, b), append(s.claims.Jobs, sensortest.Granted(fmt.Sprint(len(s.running), ".1"), 0, g))
	}
	return admitted, err == nil
}

func (s *scheduler) end(i int) {
	s.booked[s.running[i].name] -= s.running[i].amount
	s.running, s.claims.Jobs = slices.Delete(s.running, i, i+1), slices.Delete(s.claims.Jobs, i, i+1)
}

func drawScheduler(t *rapid.T) *scheduler {
	kinds := rapid.SampledFrom([][]string{{"a100"}, {"t4", "a100", "big"}}).Draw(t, "kinds")
	r := sensortest.Reading(rapid.SliceOfN(rapid.SampledFrom(kinds), 1, 5).Draw(t, "cards")...)
	if rapid.IntRange(0, 2).Draw(t, "MIG") == 2 {
		r = sensortest.WithInstances(r, 0, "1g.16gb", "1g.16gb", "1g.16gb+me")
	}
	return newScheduler(t, r, rapid.SampledFrom([]sensor.Policy{sensortest.Sharing, sensortest.Policy}).Draw(t, "policy"))
}

func drawBooking(t *rapid.T, s *scheduler) booking {
	switch name := rapid.SampledFrom([]string{"gpu", "gpu_per_slot", "gpu_share", "gpu_mig.1g.16gb", "part"}).Draw(t, "way"); {
	case name == "gpu_share":
		return booking{name, float64(rapid.IntRange(1, 90).Draw(t, "GiB") << 30)}
	case name == "part" && s.policy.Share:
		return booking{"gpu", rapid.SampledFrom([]float64{0.25, 0.5, 0.75}).Draw(t, "part")}
	case name == "part":
		return booking{"gpu", 1}
	default:
		return booking{name, float64(rapid.IntRange(1, 3).Draw(t, "count"))}
	}
}

func TestAfterAReportTheQuotaAdmitsWhatTheHostGrants(t *testing.T) {
	sensortest.Seeded(t, func(t *rapid.T) {
		s := drawScheduler(t)
		for range 20 {
			if len(s.running) > 0 && rapid.IntRange(0, 3).Draw(t, "ends") == 3 {
				s.end(rapid.IntRange(0, len(s.running)-1).Draw(t, "which"))
			}
			s.report()
			b := drawBooking(t, s)
			admitted, fits := s.dispatch(b)
			require.Equal(t, fits, admitted, "%v beside %v: %v", b, s.running, s.load)
		}
	})
}

func TestOneRunFillsAHostWithoutOverbooking(t *testing.T) {
	const gib = sensortest.GiB
	whole, slot, share, profile := booking{"gpu", 1}, booking{"gpu_per_slot", 1}, booking{"gpu_share", 20 * gib}, booking{"gpu_mig.1g.16gb", 1}
	four := sensortest.Reading("a100", "a100", "a100", "a100")
	for name, c := range map[string]struct {
		cards        sensor.Reading
		before, run  []booking
		wantAdmitted int
	}{
		"two counts":           {four, nil, []booking{whole, slot}, 4},
		"all three":            {four, nil, []booking{whole, share, slot}, 5},
		"shares like the last": {four, []booking{share}, []booking{share}, 7},
		"large shares":         {four, []booking{{"gpu_share", 25 * gib}}, []booking{{"gpu_share", 25 * gib}}, 3},
		"max_shares":           {four, []booking{{"gpu_share", gib}}, []booking{{"gpu_share", gib}}, 11},
		"parts":                {four, []booking{{"gpu", 0.4}}, []booking{{"gpu", 0.4}}, 7},
		"profile, then size":   {sensortest.WithInstances(sensortest.Reading("big"), 0, "1g.16gb", "1g.16gb"), nil, []booking{profile, {"gpu_share", gib}}, 2},
	} {
		s, admitted := newScheduler(t, c.cards, sensortest.Sharing), 0
		for _, b := range c.before {
			s.dispatch(b)
		}
		s.report()
		for _, b := range slices.Repeat(c.run, 20) {
			if booked, fits := s.dispatch(b); booked {
				admitted++
				require.True(t, fits, name)
			}
		}
		require.Equal(t, c.wantAdmitted, admitted, name)
	}
}

func TestHostWithOneWayGetsNoRule(t *testing.T) {
	w := ways{counts: []string{"gpu"}, assigns: true}
	require.Empty(t, slices.Concat(w.free(), w.total(), w.burst()))
}
