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

// cardAlias matches the modalias of NVIDIA's display class, which leaves out a card's audio function.
var cardAlias = regexp.MustCompile(`(?i)^pci:v000010DE.*bc03sc`)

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
	devices, err := os.ReadDir(devicesDir(root))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("scan the PCI bus: %w", err)
	}
	var cards []sensor.BusCard
	for _, d := range devices {
		dir := filepath.Join(devicesDir(root), d.Name())
		alias, err := os.ReadFile(filepath.Join(dir, "modalias"))
		if err != nil {
			return nil, fmt.Errorf("scan the PCI bus: a device in %s is unreadable: %w", devicesDir(root), err)
		}
		if !cardAlias.Match(alias) {
			continue
		}
		_, noParent := os.Lstat(filepath.Join(dir, "physfn"))
		driver, unbound := filepath.EvalSymlinks(filepath.Join(dir, "driver"))
		cards = append(cards, sensor.BusCard{
			BusID:   d.Name(),
			Foreign: noParent == nil || unbound == nil && filepath.Base(driver) != "nvidia",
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
