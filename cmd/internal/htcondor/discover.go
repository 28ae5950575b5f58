package htcondor

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/state"
	"gpusensor/sensor"
)

// readyAttribute keeps GPU jobs away, through START, until the startd has the right offline list.
const readyAttribute = "GPUSensorReady"

// Discover returns the inventory in the format of condor_gpu_discovery.
func Discover(h *local.Host, f Flags) string {
	h.Timeout -= h.Timeout / 10 // the answer itself must be within the limit
	s, _ := h.Snapshot(false)
	inv := takeStock(s, loadInventory(h.Run()))
	devices := slices.DeleteFunc(devicesOf(inv.Cards), func(d device) bool {
		for _, allowed := range [][]string{f.devices, splitList(os.Getenv("CUDA_VISIBLE_DEVICES")), splitList(os.Getenv("GPU_DEVICE_ORDINAL"))} {
			if len(allowed) > 0 && !d.in(allowed) {
				return true
			}
		}
		return false
	})
	out := f.render(devices, inv.Driver)
	if s.Status == sensor.BadConfig || s.Driver.Down() && s.Status != sensor.NoGPU {
		out += errorLine(s.Reason)
	}
	inv.Startd = findStartd()
	if inv.Startd == 0 || f.cron || f.config || len(devices) == 0 {
		return out
	}

	for _, d := range devices {
		inv.IDs[d.uuid()] = d.id(f.ids, f.prefix)
	}
	if f.divide {
		inv.Shares = f.repeat
	}
	_ = state.SaveUntilReboot(h.Run(), inventoryFile, inv) // the monitor reports a run_dir that cannot be written
	// A card that is offline when the startd starts never comes back. So all begin online, and the
	// monitor takes out those that must be.
	ready := !slices.ContainsFunc(devices, func(d device) bool { return !d.usable() })
	if hasOfflineList(h.Run()) {
		out, ready = out+"OfflineGPUs=\"\"\n", false
	}
	return out + fmt.Sprintf("%s=%t\n", readyAttribute, ready)
}

// Failure returns the inventory for flags that cannot be followed. The startd drops stderr, so this is where an administrator will see why.
func Failure(err error) string { return "DetectedGPUs=0\n" + errorLine(err.Error()) }

func errorLine(reason string) string {
	return fmt.Sprintf("condor_gpu_discovery_error=%s\n", text(reason))
}

func (f Flags) render(devices []device, driver sensor.Driver) string {
	var ids []string
	ads := map[string]ad{}
	for _, d := range devices {
		id := d.id(f.ids, f.prefix)
		ids, ads[id] = append(ids, id), d.properties(driver, f.extra)
	}
	var out strings.Builder
	if !f.cron {
		out.WriteString(f.detected(ids))
	}
	if !f.properties || len(ids) == 0 {
		return out.String()
	}

	common := ad{}
	if !f.mixed {
		common = maps.Clone(ads[ids[0]])
		for _, a := range ads {
			maps.DeleteFunc(common, func(name string, value literal) bool { return a[name] != value || f.divide && name == "GlobalMemoryMb" })
		}
	}
	for i, d := range devices {
		a := ads[ids[i]]
		maps.DeleteFunc(a, func(name string, _ literal) bool { return common[name] != "" })
		if m := d.usage().Memory; f.divide && m != nil {
			a["DeviceMemoryMb"], a["GlobalMemoryMb"] = a["GlobalMemoryMb"], share(m.Total, f.repeat)
		}
		if f.dynamic {
			maps.Copy(a, d.dynamic())
		}
	}

	write := func(flatPrefix, name string, a ad, leading ...string) {
		switch {
		case f.flat:
			for _, attribute := range a.names() {
				fmt.Fprintf(&out, "%s%s=%s\n", flatPrefix, attribute, a[attribute])
			}
		case len(a)+len(leading) > 0:
			fmt.Fprintf(&out, "%s=%s\n", name, a.nested(leading...))
		}
	}
	write(f.prefix, "Common", common)
	for _, id := range slices.Sorted(maps.Keys(ads)) {
		name := strings.NewReplacer("-", "_", "/", "_").Replace(id)
		write(name, name, ads[id], `id="`+id+`"`)
	}
	return out.String()
}

func (f Flags) detected(ids []string) string {
	times := max(f.repeat, 1)
	list := slices.Repeat(ids, times)
	if f.packed {
		for i := range list {
			list[i] = ids[i/times]
		}
	}
	value := strings.Join(list, ", ")
	if f.config {
		return fmt.Sprintf("DetectedGPUs=%s\nNUM_DETECTED_GPUs=%d\n", cmp.Or(value, "0"), len(ids))
	}
	return fmt.Sprintf("DetectedGPUs=%s\n", cmp.Or(text(value), "0"))
}
