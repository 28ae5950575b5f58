package shepherd

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/sge/spool"
)

const (
	// idsName is the variable by which a submitter chooses between indices and UUIDs.
	idsName   = "GPUSENSOR_IDS"
	shareSize = "GPUSENSOR_SHARE_BYTES"
)

// notInID matches what no UUID holds. These come from the driver, and end up in shells.
var notInID = regexp.MustCompile(`[^A-Za-z0-9/-]`)

// prefixes let a variable pass into a container.
var prefixes = []string{"", "APPTAINERENV_", "SINGULARITYENV_"}

// ShareNames returns the variables that only a job with a slice gets. Another job has them emptied if it brings its own.
func ShareNames() (names []string) {
	for _, prefix := range prefixes {
		names = append(names, prefix+shareSize)
	}
	return names
}

// Variables returns the NAME=value lines of a job with this grant. ids is its GPUSENSOR_IDS.
func Variables(g spool.Grant, ids string) []string { return variablesOf(g, ids, 0, len(g.Devices)) }

// variablesOf returns them for a run of the devices.
func variablesOf(g spool.Grant, ids string, from, to int) (lines []string) {
	var uuids []string
	for _, id := range g.Devices {
		uuids = append(uuids, notInID.ReplaceAllString(id, "_"))
	}
	numbers := indices(g)
	if len(numbers) != len(uuids) {
		numbers = uuids
	}
	if len(g.IDs) == len(uuids) {
		g.IDs = g.IDs[from:to]
	}
	uuids, numbers = uuids[from:to], numbers[from:to]
	visible := uuids
	if strings.EqualFold(ids, "index") || g.ByIndex && !strings.EqualFold(ids, "uuid") {
		visible = numbers
	}

	own := []string{"CUDA_VISIBLE_DEVICES=" + strings.Join(visible, ",")}
	if len(uuids) > 0 {
		own = append(own, "CUDA_DEVICE_ORDER=PCI_BUS_ID") // in which the indices count
	}
	if g.ShareBytes > 0 {
		own = append(own, fmt.Sprint(shareSize, "=", g.ShareBytes))
	}
	for _, prefix := range prefixes {
		for _, line := range own {
			lines = append(lines, prefix+line)
		}
	}
	lines = append(lines, "NVIDIA_VISIBLE_DEVICES="+cmp.Or(strings.Join(uuids, ","), "void"), "SGE_GPU="+strings.Join(numbers, ","))
	if len(g.IDs) > 0 {
		numbers = nil
		for _, id := range g.IDs {
			numbers = append(numbers, notInID.ReplaceAllString(id, "_"))
		}
	}
	if g.Consumable != "" {
		lines = append(lines, "SGE_HGR_"+g.Consumable+"="+strings.Join(numbers, " "))
	}
	return lines
}

// indices returns nil if a device has none: a MIG instance, or any card while one is lost.
func indices(g spool.Grant) (numbers []string) {
	for i, place := range g.Places {
		switch {
		case place.Instance != nil, place.Index == nil && !g.Fenced:
			return nil
		case g.Fenced: // CUDA counts only the cards that it can open
			numbers = append(numbers, strconv.Itoa(i))
		default:
			numbers = append(numbers, strconv.Itoa(*place.Index))
		}
	}
	return numbers
}
