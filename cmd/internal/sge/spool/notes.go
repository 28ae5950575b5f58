package spool

import (
	"fmt"
	"os"
	"strings"

	"gpusensor/cmd/internal/safefs"
)

// The files in the host's directory by which the sensor and the shepherd's launcher tell each other
// things. A shell reads and writes them, so each is one line of words, of which the first is its version.
const (
	NamesFile   = "gpusensor.names"
	TroubleFile = "gpusensor.trouble"
	FenceFile   = "gpusensor.fence"
)

// GPUNames is what it takes to tell a CPU job without asking qmaster or the sensor.
type GPUNames struct {
	Names    []string // the consumables that stand for GPUs
	Defaults bool     // one of them has a default, so any job may be a GPU job
	// Consumable is the count of cards. With none, the site hands them out by other means, and other jobs are left alone.
	Consumable string
	Fence      bool
}

// The consumable comes behind a sign, so that an empty one is still a word.
const namesFormat = "1 %s %t %t %s\n"

// LoadNames returns those that the sensor has left, or nil.
func LoadNames(spool safefs.Dir) *GPUNames {
	data, _ := spool.Read(NamesFile, 1<<20)
	var s GPUNames
	var names string
	if _, err := fmt.Sscanf(string(data), namesFormat, &names, &s.Defaults, &s.Fence, &s.Consumable); err != nil {
		return nil
	}
	s.Names, s.Consumable = strings.Split(names, "|"), s.Consumable[1:]
	return &s
}

// SaveNames stores them, unless they are there already.
func SaveNames(spool safefs.Dir, s GPUNames) error {
	return saveNote(spool, NamesFile, fmt.Sprintf(namesFormat, strings.Join(s.Names, "|"), s.Defaults, s.Fence, "="+s.Consumable))
}

// SaveFence names the cgroup for jobs that want no card, or with "" says that there is none.
func SaveFence(spool safefs.Dir, cgroup string) error {
	if _, err := os.Lstat(spool.Join(FenceFile)); cgroup == "" && safefs.Absent(err) {
		return nil
	}
	return saveNote(spool, FenceFile, "1 "+cgroup+"\n")
}

func saveNote(spool safefs.Dir, name, line string) error {
	if stored, _ := spool.Read(name, 1<<20); string(stored) == line {
		return nil
	}
	return spool.AsOwner(func() error { return spool.Replace(name, []byte(line), 0o644) })
}

// TakeTrouble returns, once, why the launcher last could not run the binary.
func TakeTrouble(spool safefs.Dir) string {
	data, _ := spool.Read(TroubleFile, 4<<10)
	trouble, whole := strings.CutPrefix(string(data), "1 ")
	if !whole || spool.AsOwner(func() error { return spool.Remove(TroubleFile) }) != nil {
		return ""
	}
	return strings.TrimSpace(trouble)
}
