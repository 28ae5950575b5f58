package setup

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

	"gpusensor/cmd/internal/assign"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/format"
	"gpusensor/sensor"
)

// launcherValue is reported by the sensor's launcher alone, when it answers for the binary.
const launcherValue = "gpu_launcher"

var (
	//go:embed sensor.sh
	sensorScript string
	//go:embed shepherd.sh
	shepherdScript string
)

func fileAt(name string) address { return address{kindFile, "", name} }

func (s *site) path(name string) string { return filepath.Join(s.common, name) }

// complexesAfter returns the cell's complexes with those that are wanted.
func (s *site) complexesAfter(want values) gridengine.Complexes {
	c := s.complexes
	for _, a := range want.addresses() {
		if a.Kind == kindComplex {
			c.Rows = c.Rows.With(a.Key, want[a])
		}
	}
	return c
}

func (p *planner) sensorLauncher(complexes gridengine.Complexes) string {
	// A count that is not reported would leave the scheduler with the host's full capacity.
	crashed := &sensor.Snapshot{Status: sensor.Crashed, Offer: sensor.Offer{ByProfile: map[string]int{}}}
	for _, row := range complexes.Rows {
		if profile, ok := format.ProfileIn(row.Name); ok {
			crashed.Offer.ByProfile[profile] = 0
		}
	}
	var fallback []string
	for line := range strings.Lines(string(format.Report(crashed, p.names))) {
		if _, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fallback = append(fallback, value)
		}
	}
	return strings.NewReplacer(
		"@BINARY@", commandLine(p.binary), "@SETTINGS@", commandLine(p.record.Settings), "@FALLBACK@", commandLine(fallback...),
	).Replace(sensorScript)
}

// shepherdName names the launcher that leads on to next. shepherd_cmd takes no arguments, so each has a file of its own.
func shepherdName(next string) string {
	if next == "" {
		return gridengine.ShepherdLauncher
	}
	return fmt.Sprintf("%s-%.4x", gridengine.ShepherdLauncher, sha256.Sum256([]byte(next)))
}

func (p *planner) shepherdLauncher(next string, complexes gridengine.Complexes) string {
	screen := assign.NewScreen(complexes, p.names)
	needed := p.needed(p.site.hosts) // a host's own settings may rename the consumable
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if needed[name].Consumable && !slices.Contains(screen.Names, name) {
			screen.Names = append(screen.Names, name)
		}
	}
	return strings.NewReplacer(
		"@BINARY@", commandLine(p.binary), "@SETTINGS@", commandLine(p.record.Settings), "@NEXT@", commandLine(next),
		"@BINARIES@", commandLine(p.site.binaries),
		"@NAMES@", commandLine(strings.Join(screen.Names, "|")), "@DEFAULTS@", strconv.FormatBool(screen.Defaults),
		"@FENCE@", strconv.FormatBool(p.fence), "@CONSUMABLE@", commandLine(screen.Consumable), "@NO_GPU@", commandLine(assign.Variables(spool.Grant{}, "")...),
		"@SHARE_NAMES@", commandLine(assign.ShareNames()...), "@KINDS@", strings.Join(assign.KindNames(), "|"), "@BEFORE_NAME@", assign.BeforeName,
		"@SCREEN@", spool.ScreenFile, "@TROUBLE@", spool.TroubleFile, "@NO_GRANT@", spool.NoGrantFile,
	).Replace(shepherdScript)
}

// variableIn returns what a launcher sets a variable to. One that has been lost is in the record.
func (p *planner) variableIn(launcher, variable string) string {
	script := p.site.values[fileAt(launcher)]
	for _, e := range p.record.Entries {
		if e.address == fileAt(launcher) {
			script = cmp.Or(script, e.Set[0])
		}
	}
	match := regexp.MustCompile(`(?m)^` + variable + `='?(.*?)'?$`).FindStringSubmatch(script)
	if match == nil {
		return ""
	}
	return strings.ReplaceAll(match[1], `'\''`, "'")
}
