package nvmlx

import (
	"maps"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// topology learns how the cards are joined, once. No reading waits for that, since a call that
// names two cards hangs if either does.
type topology struct {
	asked   map[int]nvml.Device      // by index
	answer  chan [][]sensor.Nearness // nil unless one is awaited
	between [][]sensor.Nearness
}

// add gives the devices what is known, and asks again if a card has answered for the first time.
func (t *topology) add(r *Reader, devices []sensor.Device) {
	select {
	case t.between = <-t.answer:
		t.answer = nil
	default:
	}
	handles, fresh := map[int]nvml.Device{}, false
	for i := range devices {
		if d := &devices[i]; d.Lost == "" && !d.Denied {
			handles[i] = r.lanes[i].card.handle
			fresh = fresh || handles[i] != t.asked[i]
			if i < len(t.between) {
				d.Nearness = t.between[i]
			}
		}
	}
	if fresh && t.answer == nil {
		answer, c, count := make(chan [][]sensor.Nearness, 1), r.caller(), len(devices)
		t.asked, t.answer = maps.Clone(handles), answer
		go func() { answer <- c.readTopology(handles, count) }()
	}
}

func (c *caller) readTopology(handles map[int]nvml.Device, count int) [][]sensor.Nearness {
	between := make([][]sensor.Nearness, count)
	for i := range between {
		between[i] = make([]sensor.Nearness, count)
	}
	for i, a := range handles {
		for j, b := range handles {
			if i < j {
				between[i][j] = c.readNearness(a, b)
				between[j][i] = between[i][j]
			}
		}
	}
	return between
}

var levels = map[nvml.GpuTopologyLevel]sensor.Nearness{
	nvml.TOPOLOGY_INTERNAL: sensor.OneBoard, nvml.TOPOLOGY_SINGLE: sensor.OneSwitch,
	nvml.TOPOLOGY_MULTIPLE: sensor.SeveralSwitches, nvml.TOPOLOGY_HOSTBRIDGE: sensor.OneHostBridge,
}

func (c *caller) readNearness(a, b nvml.Device) (n sensor.Nearness) {
	c.gone = false // an error for one pair says nothing of the next
	level := get(c, "nvmlDeviceGetTopologyCommonAncestor", func() (nvml.GpuTopologyLevel, nvml.Return) { return a.GetTopologyCommonAncestor(b) })
	if level != nil {
		n = levels[*level]
	}
	status := get(c, "nvmlDeviceGetP2PStatus", func() (nvml.GpuP2PStatus, nvml.Return) { return a.GetP2PStatus(b, nvml.P2P_CAPS_INDEX_NVLINK) })
	if status != nil && *status == nvml.P2P_STATUS_OK {
		n += sensor.NVLink
	}
	return n
}
