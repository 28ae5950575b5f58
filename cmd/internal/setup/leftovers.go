package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
)

// clearLoadValues returns once qmaster holds no load value of a complex that is to go. The sensors are unhooked already.
func (r *run) clearLoadValues(want plan.Values) error {
	const reruns = 2 // the end of a sensor can itself leave a value behind
	held := func(h *plan.Host) (names []string) {
		for _, v := range h.Load {
			if want.Removes(plan.ComplexAt(v.Name)) {
				names = append(names, v.Name)
			}
		}
		return names
	}
	holds := func(h *plan.Host) bool { return len(held(h)) > 0 }
	// gpu_host is in every report and does not change. While it stays, execd has not told qmaster of the sensor's end.
	reports := func(h *plan.Host) bool { return holds(h) && h.Load.Get("gpu_host") != "" }
	beyondHelp := func(h *plan.Host) bool { return reports(h) || h.Down() }

	for round := 0; ; round++ {
		if _, err := r.await("stop reporting", reports); err != nil {
			return err
		}
		hosts, err := r.cell.readHosts()
		late := plan.Having(hosts, holds)
		if err != nil || len(late) == 0 {
			return err
		}
		kept := fmt.Sprintf("values from %s, such as %s", plan.ListHosts(late), held(late[0])[0])
		if round == reruns || slices.ContainsFunc(late, beyondHelp) {
			return fmt.Errorf("the complexes cannot be removed while qmaster holds %s.\n"+
				"The launchers are out of load_sensor and shepherd_cmd. Run the command again once those hosts have reported, or have been down for max_unheard. "+
				"If one is up and its old values stay, end its execd with qconf -ke HOST, which leaves its jobs running, and start it again", kept)
		}
		r.say(fmt.Sprintf("qmaster has kept %s: the sensor runs once more to withdraw them", kept))
		if err := r.rerunSensors(late, held); err != nil {
			return err
		}
	}
}

// rerunSensors has some hosts report their leftovers once more. execd forgets a value whose deletion was lost, and
// withdraws only what it has sent since.
func (r *run) rerunSensors(hosts []*plan.Host, leftovers func(*plan.Host) []string) error {
	var names []string
	for _, h := range hosts {
		names = append(names, leftovers(h)...)
	}
	s, before := r.Site, plan.Values{}
	hooked := plan.Values{plan.FileAt(sge.SensorLauncher): r.RepeatingLauncher(names)}
	chosen := func(h *plan.Host) bool {
		return slices.ContainsFunc(hosts, func(other *plan.Host) bool { return other.Name == h.Name })
	}
	for _, h := range plan.Having(s.Hosts, chosen) {
		list := append(plan.NameList(s.Parameter(h, "load_sensor")), s.SensorPath())
		plan.WantParameter(hooked, h.Conf, "load_sensor", strings.Join(list, ","))
	}
	for a := range hooked {
		before[a] = s.Values[a]
	}
	if err := r.carryOut(hooked, []plan.Kind{plan.KindFile, plan.KindConf}); err != nil {
		return err
	}
	_, err := r.await("report", func(h *plan.Host) bool { return chosen(h) && plan.Unready(h) })
	r.settle("hear that qmaster has the values")
	return cmp.Or(r.carryOut(before, []plan.Kind{plan.KindConf}), err)
}
