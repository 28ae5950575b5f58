package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// clearLoadValues returns once qmaster holds no load value of a complex that is to go. The sensors are unhooked already.
func (r *run) clearLoadValues(want values) error {
	const reruns = 2 // the end of a sensor can itself leave a value behind
	held := func(h *host) (names []string) {
		for _, v := range h.load {
			if want.removes(address{kindComplex, "", v.Name}) {
				names = append(names, v.Name)
			}
		}
		return names
	}
	holds := func(h *host) bool { return len(held(h)) > 0 }
	// gpu_host is in every report and does not change. While it stays, execd has not told qmaster of the sensor's end.
	reports := func(h *host) bool { return holds(h) && h.load.Get("gpu_host") != "" }
	beyondHelp := func(h *host) bool { return reports(h) || h.down() || !r.site.mayRunQstat(h) }

	for round := 0; ; round++ {
		if _, err := r.await("stop reporting", reports); err != nil {
			return err
		}
		hosts, err := r.cell.readHosts()
		late := having(hosts, holds)
		if err != nil || len(late) == 0 {
			return err
		}
		kept := fmt.Sprintf("values from %s, such as %s", listHosts(late), held(late[0])[0])
		if round == reruns || slices.ContainsFunc(late, beyondHelp) {
			return fmt.Errorf("the complexes cannot be removed while qmaster holds %s.\n"+
				"The hooks are out. Run the command again once those hosts have reported, or have been down for max_unheard. "+
				"If one is up and its old values stay, end its execd with qconf -ke HOST, which leaves its jobs running, and start it again", kept)
		}
		r.say(fmt.Sprintf("qmaster has kept %s: the sensor runs once more to withdraw them", kept))
		if err := r.rerunSensors(late, held); err != nil {
			return err
		}
	}
}

// rerunSensors hooks the sensor in on some hosts for long enough to withdraw their leftovers, and takes it out again.
func (r *run) rerunSensors(hosts []*host, leftovers func(*host) []string) error {
	s, hooked, before, kept := r.site, values{}, values{}, map[string][]string{}
	for _, h := range hosts {
		kept[h.name] = leftovers(h)
	}
	for _, h := range having(s.hosts, func(h *host) bool { return kept[h.name] != nil }) {
		list := append(nameList(s.parameter(h, "load_sensor")), s.sensorPath())
		wantParameter(hooked, h.conf, "load_sensor", strings.Join(list, ","))
	}
	for a := range hooked {
		before[a] = s.values[a]
	}
	if err := r.carryOut(hooked, []kind{kindConf}); err != nil {
		return err
	}
	// A sensor needs a dozen reports and a call to qmaster. A value that it sends anyway stays until it ends, and uses up the wait.
	_, err := r.awaitWithin(12*(s.loadInterval()+r.interval), "withdraw them", func(h *host) bool {
		return slices.ContainsFunc(kept[h.name], func(name string) bool { return h.load.Get(name) != "" })
	})
	return cmp.Or(r.carryOut(before, []kind{kindConf}), err)
}
