package doctor

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/plan"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// checkInstallations goes by what the sensors say of their binaries, drivers and login scripts.
func (d *doctor) checkInstallations() {
	running := plan.Having(d.Site.Hosts, func(h *plan.Host) bool {
		return !h.Down() && !slices.Contains([]sensor.Status{"", sensor.Starting, sensor.Crashed}, h.Status())
	})
	binary := func(h *plan.Host) string { return h.Load.Get(loadvalue.BinaryName) }
	restart := plan.CommandLine("touch", d.Site.SensorPath())
	if stale := plan.Having(running, func(h *plan.Host) bool { return binary(h) == loadvalue.Replaced }); len(stale) > 0 {
		d.found(restart, fmt.Sprintf("the sensor on %s still runs an older binary than the one that is installed there", plan.ListHosts(stale)))
	}
	if old := plan.Having(running, func(h *plan.Host) bool { return binary(h) == "" || older(binary(h), config.Version()) }); len(old) > 0 {
		d.found("install this version there, if need be; then "+restart, fmt.Sprintf("the sensor on %s runs an older binary than this one", plan.ListHosts(old)))
	}
	if slow := plan.Having(running, func(h *plan.Host) bool { return plan.Less("0", h.Load.Get(loadvalue.SlowStartName)) }); len(slow) > 0 {
		d.remarks = append(d.remarks, fmt.Sprintf("the driver on %s takes longer than timeout to start, and no card is offered meanwhile; %s", plan.ListHosts(slow), sensor.PersistenceAdvice))
	}
	// A note, since the site may call gpusensor env from elsewhere.
	if bare := plan.Having(running, func(h *plan.Host) bool {
		interactive := slices.ContainsFunc(h.Queues, func(q sge.Object) bool { return strings.Contains(q.Get("qtype"), "INTERACTIVE") })
		return interactive && d.Site.HasShepherd(h) && h.Load.Get(loadvalue.LoginName) == loadvalue.None
	}); len(bare) > 0 {
		d.remarks = append(d.remarks, fmt.Sprintf("the login script is missing on %s, so a qlogin there may get no CUDA_VISIBLE_DEVICES and use another job's card; "+
			"copy gpusensor.sh and gpusensor.csh from share/gpusensor to /etc/profile.d (for Debian's csh, /etc/csh/login.d)", plan.ListHosts(bare)))
	}
}

// older is false unless both are the numbers of releases.
func older(a, b string) bool {
	var x, y [3]int
	_, errA := fmt.Sscanf(a, "%d.%d.%d", &x[0], &x[1], &x[2])
	_, errB := fmt.Sscanf(b, "%d.%d.%d", &y[0], &y[1], &y[2])
	return errA == nil && errB == nil && slices.Compare(x[:], y[:]) < 0
}
