package nvmlx

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/jaypipes/ghw"
	"github.com/jaypipes/pcidb"

	"gpusensor/sensor"
)

const (
	nvidiaVendor = "10de"
	displayClass = "03" // leaves out a card's audio function and NVSwitch bridges
)

func devicesDir(root string) string { return filepath.Join(root, "sys/bus/pci/devices") }

// BusSize counts the PCI devices under the sysfs root, which is far cheaper than ScanBus.
func BusSize(root string) int {
	dir, err := os.Open(devicesDir(root))
	if err != nil {
		return 0
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // a short count only causes another scan
	return len(names)
}

// ScanBus lists the NVIDIA cards on the PCI bus, whether or not a driver knows them.
func ScanBus(root string) ([]sensor.BusCard, error) {
	// The empty database spares reading pci.ids, since the ids are enough.
	info, err := ghw.PCI(ghw.WithChroot(root), ghw.WithPCIDB(&pcidb.PCIDB{}),
		ghw.WithDisableTopology(), ghw.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, fmt.Errorf("scan the PCI bus: %w", err)
	}
	// ghw answers one unreadable device with an empty list.
	if len(info.Devices) == 0 && BusSize(root) > 0 {
		return nil, fmt.Errorf("scan the PCI bus: a device in %s is unreadable", devicesDir(root))
	}
	var cards []sensor.BusCard
	for _, d := range info.Devices {
		if !strings.EqualFold(d.Vendor.ID, nvidiaVendor) || d.Class.ID != displayClass {
			continue
		}
		dir := filepath.Join(devicesDir(root), d.Address)
		_, err := os.Lstat(filepath.Join(dir, "physfn"))
		cards = append(cards, sensor.BusCard{
			BusID:   d.Address,
			Foreign: err == nil || d.Driver != "" && d.Driver != "nvidia",
			NUMA:    numaNode(dir),
		})
	}
	return cards, nil
}

func numaNode(dir string) *int {
	text, err := os.ReadFile(filepath.Join(dir, "numa_node"))
	if err != nil {
		return nil
	}
	node, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || node < 0 {
		return nil
	}
	return &node
}
