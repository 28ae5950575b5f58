package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/records"
)

// moment is a flag that takes a date, a time or an age.
type moment struct{ time.Time }

func (m *moment) Type() string   { return "T" }
func (m *moment) String() string { return "" }

func (m *moment) Set(text string) (err error) {
	m.Time, err = records.ParseTime(text, time.Now())
	return err
}

// cellSettings returns those that the cell's hosts use, unless others are named.
func (a *app) cellSettings() (config.Settings, error) {
	src := a.source()
	src.Path = cmp.Or(src.Path, plan.HostSettings())
	return src.Load()
}

// records opens the folder that the cell's hosts write to.
func (a *app) records() (*records.Folder, error) {
	settings, err := a.cellSettings()
	if err != nil {
		return nil, err
	}
	path := settings.Records().Path
	switch _, err := os.Stat(path); {
	case path == "" && settings.RecordsDir != "":
		return nil, fmt.Errorf(`no records are kept, since %s has records_dir = "off"`, settings.Path)
	case path == "":
		return nil, errors.New("no Grid Engine cell: SGE_ROOT is not set (source the cell's settings.sh, or set records_dir)")
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there are no records, since %s does not exist (gpusensor setup --apply makes it)", path)
	}
	return &records.Folder{Path: path}, nil
}

// printReport prints what was read from a folder, as JSON or else by write.
func printReport[T records.Job | records.Totals | records.History](from *records.Folder, report T, layout string, write func(io.Writer) error) error {
	if from.Skipped > 0 {
		defer warn(fmt.Sprintf("lines that are damaged, or from a newer gpusensor, were skipped: %d", from.Skipped))
	}
	if layout == "json" {
		return json.NewEncoder(os.Stdout).Encode(report)
	}
	return write(os.Stdout)
}
