package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"gpusensor/cmd/internal/safefs"
)

const (
	version     = 1
	maxFileSize = 16 << 20
	suffix      = ".json"
)

type envelope[T any] struct {
	Version int    `json:"version"`
	Boot    string `json:"boot,omitempty"` // set on what a reboot must end, even where run_dir is on a disk
	Data    *T     `json:"data"`
}

// Boot returns an id that changes with each boot.
var Boot = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// Load reads a record. It returns nil if there is none, or if it ended with a reboot.
func Load[T any](d safefs.Dir, name string) (*T, error) {
	data, err := d.Read(name, maxFileSize)
	if safefs.Absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var e envelope[T]
	switch err := json.Unmarshal(data, &e); {
	case e.Version > version:
		return nil, fmt.Errorf("%s has format version %d, from a newer gpusensor", d.Join(name), e.Version)
	case err != nil, e.Version < 1, e.Data == nil:
		return nil, fmt.Errorf("%s is damaged", d.Join(name))
	case e.Boot != "" && e.Boot != Boot():
		return nil, nil
	}
	return e.Data, nil
}

// Save writes a record that outlasts a reboot.
func Save[T any](d safefs.Dir, name string, record T) error {
	return save(name, envelope[T]{version, "", &record}, d.ReplaceDurably)
}

// SaveUntilReboot writes a record that a reboot ends.
func SaveUntilReboot[T any](d safefs.Dir, name string, record T) error {
	return save(name, envelope[T]{version, Boot(), &record}, d.Replace)
}

func save[T any](name string, e envelope[T], replace func(string, []byte, fs.FileMode) error) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return replace(name, append(data, '\n'), 0o644)
}

func cardFile(dir, key string) string { return filepath.Join(dir, url.PathEscape(key)+suffix) }

// loadCards reads a directory of records by card. damaged supplies the record for a file that cannot be read.
func loadCards[T any](d safefs.Dir, dir string, damaged func(error) T) (map[string]T, error) {
	records := map[string]T{}
	files, err := d.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return records, err
	}
	for _, f := range files {
		name, isRecord := strings.CutSuffix(f.Name(), suffix)
		key, err := url.PathUnescape(name)
		if !isRecord || err != nil || key == "" {
			continue
		}
		switch record, err := Load[T](d, filepath.Join(dir, f.Name())); {
		case err != nil:
			records[key] = damaged(err)
		case record != nil:
			records[key] = *record
		}
	}
	return records, nil
}
