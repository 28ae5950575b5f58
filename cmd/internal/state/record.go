// Package state keeps what must outlive a process: drains, latched faults, a pause and the latest snapshot.
//
// Each is a small versioned JSON file, readable by all and replaced in one step. A card has a file
// to itself, named for it, so writing one cannot lose another and a damaged one still says which
// card it was about.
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
	"syscall"

	"gpusensor/cmd/internal/safefile"
)

const (
	version       = 1
	maxRecordSize = 16 << 20
	suffix        = ".json"
)

type envelope[T any] struct {
	Version int    `json:"version"`
	Boot    string `json:"boot,omitempty"` // set on what a reboot must end, even where run_dir is on a disk
	Data    *T     `json:"data"`
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// Load reads a record. It returns nil if there is none, or if it ended with a reboot.
func Load[T any](path string) (*T, error) {
	data, err := safefile.Read(path, maxRecordSize)
	if absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var e envelope[T]
	switch err := json.Unmarshal(data, &e); {
	case e.Version > version:
		return nil, fmt.Errorf("%s has format version %d, from a newer gpusensor", path, e.Version)
	case err != nil, e.Version < 1, e.Data == nil:
		return nil, fmt.Errorf("%s is damaged", path)
	case e.Boot != "" && e.Boot != bootID():
		return nil, nil
	}
	return e.Data, nil
}

// Save writes a record that outlasts a reboot.
func Save[T any](path string, record T) error {
	return save(path, envelope[T]{version, "", &record}, safefile.ReplaceDurably)
}

// SaveUntilReboot writes a record that a reboot ends.
func SaveUntilReboot[T any](path string, record T) error {
	return save(path, envelope[T]{version, bootID(), &record}, safefile.Replace)
}

func save[T any](path string, e envelope[T], replace func(string, []byte, fs.FileMode) error) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return replace(path, append(data, '\n'), 0o644)
}

// makeDir gives a directory that root makes to the owner of its parent, who would otherwise be
// locked out of it: HTCondor's account in run_dir, or the admin user in a cell.
func makeDir(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if parent, err := os.Stat(filepath.Dir(dir)); err == nil && os.Geteuid() == 0 {
		uid, gid := safefile.Owner(parent)
		_ = os.Lchown(dir, uid, gid) // a file server may refuse, and root's own work does not need it
	}
	return nil
}

func remove(path string) error {
	if err := os.Remove(path); !absent(err) {
		return err
	}
	return nil
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func cardFile(dir, key string) string { return filepath.Join(dir, url.PathEscape(key)+suffix) }

// loadCards reads a directory of records by card. damaged supplies the record for a file that cannot be read.
func loadCards[T any](dir string, damaged func(error) T) (map[string]T, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	records := map[string]T{}
	for _, f := range files {
		name, isRecord := strings.CutSuffix(f.Name(), suffix)
		key, err := url.PathUnescape(name)
		if !isRecord || err != nil || key == "" {
			continue
		}
		switch record, err := Load[T](filepath.Join(dir, f.Name())); {
		case err != nil:
			records[key] = damaged(err)
		case record != nil:
			records[key] = *record
		}
	}
	return records, nil
}
