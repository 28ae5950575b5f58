package nvmlx

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"gpusensor/sensor"
)

// nvidiaAlias matches the modalias of a card, of the display class, or of a bridge such as an NVSwitch. It leaves out a card's audio function.
var nvidiaAlias = regexp.MustCompile(`(?i)^pci:v000010DE.*bc(?:03sc|(06sc80))`)

// Bus has NVIDIA's devices on the PCI bus.
type Bus struct {
	Cards    []sensor.BusCard
	Switches int // those that no other driver has taken, as for a guest
}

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

// ScanBus lists the devices, whether or not a driver knows them.
func ScanBus(root string) (bus Bus, err error) {
	devices, err := os.ReadDir(devicesDir(root))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Bus{}, fmt.Errorf("scan the PCI bus: %w", err)
	}
	for _, d := range devices {
		dir := filepath.Join(devicesDir(root), d.Name())
		alias, err := os.ReadFile(filepath.Join(dir, "modalias"))
		if err != nil {
			return Bus{}, fmt.Errorf("scan the PCI bus: a device in %s is unreadable: %w", devicesDir(root), err)
		}
		match := nvidiaAlias.FindSubmatch(alias)
		if match == nil {
			continue
		}
		_, noParent := os.Lstat(filepath.Join(dir, "physfn"))
		driver, unbound := filepath.EvalSymlinks(filepath.Join(dir, "driver"))
		foreign := noParent == nil || unbound == nil && filepath.Base(driver) != "nvidia" && filepath.Base(driver) != "nvidia-nvswitch"
		if match[1] == nil {
			bus.Cards = append(bus.Cards, sensor.BusCard{BusID: d.Name(), Foreign: foreign, NUMA: numaNode(dir)})
		} else if !foreign {
			bus.Switches++
		}
	}
	return bus, nil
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
