package plan

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
	"gpusensor/cmd/internal/sge/spool"
	"gpusensor/cmd/internal/shepherd"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// LauncherValue is reported by the sensor's launcher alone, when it answers for the binary.
const LauncherValue = "gpu_launcher"

var (
	//go:embed sensor.sh
	sensorScript string
	//go:embed shepherd.sh
	shepherdScript string
)

// Path returns that of a file in the common directory.
func (s *Site) Path(name string) string { return filepath.Join(s.Common, name) }

// complexesAfter returns the cell's complexes with those that are wanted.
func (s *Site) complexesAfter(want Values) sge.Complexes {
	c := s.Complexes
	for _, a := range want.Addresses() {
		if a.Kind == KindComplex {
			c.Rows = c.Rows.With(a.Key, want[a])
		}
	}
	return c
}

func (p *Planner) sensorLauncher(complexes sge.Complexes) string {
	return p.launcherOf(p.Binary, complexes, nil)
}

// RepeatingLauncher returns a sensor's launcher that runs no binary, and reports 0 under these names.
func (p *Planner) RepeatingLauncher(names []string) string {
	var values []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		values = append(values, name+":0")
	}
	return p.launcherOf("", p.Site.Complexes, values)
}

func (p *Planner) launcherOf(binary string, complexes sge.Complexes, fallback []string) string {
	// A count that is not reported would leave the scheduler with the host's full capacity.
	crashed := &sensor.Snapshot{Status: sensor.Crashed, Offer: sensor.Offer{ByProfile: map[string]int{}}}
	for _, row := range complexes.Rows {
		if profile, ok := loadvalue.ProfileIn(row.Name); ok {
			crashed.Offer.ByProfile[profile] = 0
		}
	}
	names, policy := p.Names, p.Policy()
	names.Notes = new(loadvalue.Notes)
	forced := map[string]string{}
	for line := range strings.Lines(string(loadvalue.Report(crashed, names))) {
		_, value, isValue := strings.Cut(strings.TrimSpace(line), ":")
		if name, _, _ := strings.Cut(value, ":"); slices.Contains(policy.Forced, name) {
			forced[name] = value
		} else if isValue {
			fallback = append(fallback, value)
		}
	}
	var cases string
	for _, h := range policy.Hosts {
		var values []string
		for _, name := range h.Forces {
			values = append(values, forced[name])
		}
		if short, _, _ := strings.Cut(h.Name, "."); len(values) > 0 {
			cases += fmt.Sprintf("%s | %[1]s.*) forced=%s ;;\n", CommandLine(short), CommandLine(strings.Join(values, " ")))
		}
	}
	return strings.NewReplacer(
		"@BINARY@", CommandLine(binary), "@SETTINGS@", CommandLine(p.Log.Settings), "@FALLBACK@", CommandLine(fallback...), "#@FORCED@\n", cases,
	).Replace(sensorScript)
}

// shepherdName names the launcher that leads on to next. shepherd_cmd takes no arguments, so each has a file of its own.
func shepherdName(next string) string {
	if next == "" {
		return sge.ShepherdLauncher
	}
	return fmt.Sprintf("%s-%.4x", sge.ShepherdLauncher, sha256.Sum256([]byte(next)))
}

func (p *Planner) shepherdLauncher(next string, complexes sge.Complexes) string {
	names := request.Names(complexes, p.Names)
	needed := p.needed(p.Site.Hosts) // a host's own settings may rename the consumable
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if needed[name].Consumable && !slices.Contains(names.Names, name) {
			names.Names = append(names.Names, name)
		}
	}
	return strings.NewReplacer(
		"@BINARY@", CommandLine(p.Binary), "@SETTINGS@", CommandLine(p.Log.Settings), "@NEXT@", CommandLine(next),
		"@BINARIES@", CommandLine(p.Site.binaries),
		"@NAMES@", CommandLine(strings.Join(names.Names, "|")), "@DEFAULTS@", strconv.FormatBool(names.Defaults),
		"@FENCE@", strconv.FormatBool(p.fence), "@CONSUMABLE@", CommandLine(names.Consumable), "@NO_GPU@", CommandLine(shepherd.Variables(spool.Grant{}, "")...),
		"@SHARE_NAMES@", CommandLine(shepherd.ShareNames()...), "@KINDS@", strings.Join(request.KindNames(), "|"), "@BEFORE_NAME@", request.BeforeName,
		"@NAMES_FILE@", spool.NamesFile, "@TROUBLE@", spool.TroubleFile, "@NO_GRANT@", spool.NoGrantFile,
		"@GRANT@", spool.GrantFile, "@FENCE_FILE@", spool.FenceFile,
	).Replace(shepherdScript)
}

// VariableIn returns what a launcher sets a variable to. One that has been lost is in the undo log.
func (p *Planner) VariableIn(launcher, variable string) string {
	script := p.Site.Values[FileAt(launcher)]
	for _, e := range p.Log.Entries {
		if e.Address == FileAt(launcher) {
			script = cmp.Or(script, e.Set[0])
		}
	}
	return variableIn(script, variable)
}

func variableIn(script, variable string) string {
	match := regexp.MustCompile(`(?m)^` + variable + `='?(.*?)'?$`).FindStringSubmatch(script)
	if match == nil {
		return ""
	}
	return strings.ReplaceAll(match[1], `'\''`, "'")
}
