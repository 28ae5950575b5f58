package sge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/state"
)

// Copy is what setup leaves in the cell for its hosts. The texts are in the form that qconf prints, for those
// that are only submit hosts, where Son of Grid Engine denies all of qconf.
type Copy struct {
	Complexes string `json:"complexes"`        // those about GPUs
	Scheduler string `json:"scheduler"`        // a few of its parameters
	Parallel  string `json:"parallel"`         // each pe_name and its allocation_rule
	Quotas    string `json:"quotas,omitempty"` // the sets that limit GPUs, but for those that keep the hosts' books
	// Parts names the hosts that share no card, in a cell where others do. The scheduler sends them fractions all the same.
	Parts  []string `json:"parts,omitempty"`
	Policy Policy   `json:"policy,omitzero"`
}

// String returns the content of CopyFile.
func (c Copy) String() string {
	data, _ := json.Marshal(c) // it has nothing that JSON lacks
	return fmt.Sprintf(`{"version":1,"data":%s}`+"\n", data)
}

// ParseCopy returns the zero value for a text that it cannot read, which tells a host nothing either.
func ParseCopy(text string) Copy {
	var file struct{ Data Copy }
	_ = json.Unmarshal([]byte(text), &file)
	return file.Data
}

// show runs qconf, or where that is denied returns a part of the copy.
func (c *Cell) show(part func(*Copy) string, args ...string) (out string, copied bool, err error) {
	if out, err = c.Run("qconf", args...); err == nil || !strings.Contains(err.Error(), "not an admin host") {
		return out, false, err
	}
	stored, loadErr := state.Load[Copy](c.Files(), CopyFile)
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

// Configuration returns the complexes and the scheduler's configuration, from one call.
func (c *Cell) Configuration() (Complexes, Object, error) {
	out, _, err := c.show(func(stored *Copy) string { return stored.Scheduler + stored.Complexes }, "-ssconf", "-sc")
	if err != nil {
		return Complexes{}, nil, err
	}
	scheduler, rest, _ := strings.Cut(out, "#name")
	complexes, err := ParseComplexes("#name" + rest)
	return complexes, ParseObject(scheduler), err
}

// ServesParts reports whether a host is among Copy.Parts.
func (c *Cell) ServesParts(host string) bool {
	stored, _ := state.Load[Copy](c.Files(), CopyFile) // without it a fraction is an error there
	return stored != nil && slices.ContainsFunc(stored.Parts, func(name string) bool { return SameHost(name, host) })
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
