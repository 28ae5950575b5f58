// Package config finds and reads the settings file.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

const (
	systemFile  = "/etc/gpusensor.toml"
	maxFileSize = 1 << 20
	// Syslog is the value of Settings.Log that names no file.
	Syslog     = "syslog"
	recordsOff = "off"
)

// Settings are those in force on one host.
type Settings struct {
	Path  string // of the file, or empty if there is none
	Blank bool   // there is none, or nothing in it
	Trust safefs.Trust

	Interval, Window, Timeout time.Duration
	VisibleByIndex, Fence     bool
	Log                       string
	Library                   string
	SysfsRoot                 string
	RunDir, StateDir          string
	RecordsDir                string // as in the file
	IdleAfter                 time.Duration
	JobSummary                bool

	Rates map[string]Price // by model

	Duties Duties
	Policy sensor.Policy
	Report loadvalue.Options
}

// Run returns run_dir. Outside a cell it may be HTCondor's, since that is how root sets a host up for HTCondor.
func (s Settings) Run() safefs.Dir {
	trust := s.Trust
	trust.Condor = trust.Condor || trust.Common == ""
	return safefs.Dir{Path: s.RunDir, Trust: trust}
}

// State returns state_dir.
func (s Settings) State() safefs.Dir { return safefs.Dir{Path: s.StateDir, Trust: s.Trust} }

// Records returns records_dir. Its path is empty if no records are kept.
func (s Settings) Records() safefs.Dir {
	switch {
	case s.RecordsDir == recordsOff, s.RecordsDir == "" && s.Trust.Common == "":
		return safefs.Dir{}
	case s.RecordsDir == "":
		return safefs.Dir{Path: filepath.Join(s.Trust.Common, "gpusensor-records"), Trust: s.Trust}
	}
	return safefs.Dir{Path: s.RecordsDir, Trust: s.Trust}
}

// CheckLog says whether the log file, if there is one, is where root may write.
func (s Settings) CheckLog() error {
	if s.Log == Syslog {
		return nil
	}
	return s.Trust.CheckParent(s.Log)
}

// Source says where settings come from.
type Source struct {
	Path   string // a file that must exist; if empty, the usual places are searched
	Host   string // the name that [hosts] sections match; if empty, this host's
	Common string // the cell's common directory; if empty, the one in the environment
	Condor bool   // the host's sensor is HTCondor's
}

// Named returns the source given by the --config flag, or else by the environment.
func Named(flag string) Source {
	if flag == "" {
		flag = os.Getenv("GPUSENSOR_CONFIG")
	}
	return Source{Path: flag}
}

// Defaults returns the settings that hold with no file.
func (src Source) Defaults() Settings {
	return Settings{
		Blank: true, Trust: safefs.Trust{Common: cmp.Or(src.Common, CommonDir()), Condor: src.Condor},
		Interval: 5 * time.Second, Window: 40 * time.Second, Timeout: 30 * time.Second, IdleAfter: 30 * time.Minute,
		Log: Syslog, Library: "libnvidia-ml.so.1", SysfsRoot: "/",
		RunDir: "/run/gpusensor", StateDir: "/var/lib/gpusensor",
		Rates: map[string]Price{}, Duties: Duties{IdleAction: IdleNone, IdleGrace: time.Hour},
		Policy: sensor.Policy{
			IgnoreProcesses: sensor.DefaultIgnored(),
			IdleMemory:      512 << 20,
			DesktopMemory:   2 << 30,
			ScoreBy:         sensor.FP32,
			FatalXids:       sensor.DefaultFatalXids(),
			MaxShares:       8,
			Rename:          map[string]string{},
			Score:           map[string]float64{},
		},
		Report: loadvalue.Options{Host: src.host(), Consumable: "gpu", PerDevice: true},
	}
}

// Load reads the settings. With an error it still returns all that could be understood, since a
// sensor must use the right names even to say that it offers nothing.
func (src Source) Load() (Settings, error) {
	s := src.Defaults()
	for _, path := range src.paths() {
		data, err := s.Trust.Read(path, maxFileSize)
		if errors.Is(err, fs.ErrNotExist) && src.Path == "" {
			continue
		}
		if err != nil {
			return s, fmt.Errorf("settings: %w", err)
		}
		if s.Path, err = filepath.Abs(path); err != nil {
			return s, fmt.Errorf("settings: %w", err)
		}
		s.Blank = len(bytes.TrimSpace(bytes.TrimPrefix(data, byteOrderMark))) == 0
		return s, s.apply(data, path)
	}
	return s, nil
}

func (src Source) paths() []string {
	if src.Path != "" {
		return []string{src.Path}
	}
	if common := CommonDir(); common != "" {
		return []string{systemFile, filepath.Join(common, "gpusensor.toml")}
	}
	return []string{systemFile}
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// host prefers $HOST, where execd puts the one name that qmaster accepts.
func (src Source) host() string {
	machine, _ := os.Hostname()
	for _, name := range []string{src.Host, os.Getenv("HOST"), machine} {
		if validHost(name) {
			return name
		}
	}
	return "localhost"
}

func validHost(name string) bool { return len(name) <= 255 && hostName.MatchString(name) }
