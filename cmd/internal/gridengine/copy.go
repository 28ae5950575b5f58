package gridengine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"gpusensor/cmd/internal/store"
)

// Copy is what setup leaves in the cell for hosts that are only submit hosts, where Son of Grid Engine denies all of qconf.
// Each field is in the form that qconf prints.
type Copy struct {
	Complexes string `json:"complexes"` // those about GPUs
	Scheduler string `json:"scheduler"` // schedule_interval and max_reservation
	Parallel  string `json:"parallel"`  // each pe_name and its allocation_rule
}

// String returns the content of CopyFile.
func (c Copy) String() string {
	data, _ := json.Marshal(c) // it has only strings
	return fmt.Sprintf(`{"version":1,"data":%s}`+"\n", data)
}

// show runs qconf, or where that is denied returns a part of the copy.
func (c *Cell) show(part func(*Copy) string, args ...string) (out string, copied bool, err error) {
	if out, err = c.Run("qconf", args...); err == nil || !strings.Contains(err.Error(), "not an admin host") {
		return out, false, err
	}
	stored, loadErr := store.Load[Copy](c.Files(), CopyFile)
	if stored == nil {
		return "", false, cmp.Or(loadErr, fmt.Errorf("%w, and %s is missing (gpusensor setup --apply writes it)", err, c.Files().Join(CopyFile)))
	}
	return part(stored), true, nil
}

// Complexes returns the cell's complexes.
func (c *Cell) Complexes() (Complexes, error) {
	out, copied, err := c.show(func(stored *Copy) string { return stored.Complexes }, "-sc")
	if err != nil {
		return Complexes{}, err
	}
	complexes, err := ParseComplexes(out)
	complexes.Partial = copied
	return complexes, err
}

// Scheduler returns the scheduler's configuration.
func (c *Cell) Scheduler() (Object, error) {
	out, _, err := c.show(func(stored *Copy) string { return stored.Scheduler }, "-ssconf")
	return ParseObject(out), err
}

// AllocationRule returns that of a parallel environment, or "" if name is a pattern.
func (c *Cell) AllocationRule(name string) string {
	out, _, _ := c.show(func(stored *Copy) string { return stored.Parallel }, "-sp", name)
	for _, pe := range ParseObjects(out, "pe_name") {
		if pe.Get("pe_name") == name {
			return pe.Get("allocation_rule")
		}
	}
	return ""
}
