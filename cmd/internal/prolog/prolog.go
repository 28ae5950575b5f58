// Package prolog gives a starting job its GPUs.
package prolog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/spool"
	"gpusensor/cmd/internal/local"
	"gpusensor/cmd/internal/store"
	"gpusensor/format"
	"gpusensor/sensor"
)

// Any other failing status would put the queue into its error state.
const (
	statusRequeue  = 99
	statusJobError = 100
)

const (
	// clearTime is how long a finished job's processes are given to leave a card.
	clearTime = 5 * time.Second
	pollTime  = 250 * time.Millisecond
	// noticeTime bounds the wait for the sensor to learn of a refusal.
	noticeTime = 10 * time.Second
)

// Status returns the exit status that tells execd what to do about err.
func Status(err error) int {
	if _, hopeless := errors.AsType[nonsense](err); hopeless {
		return statusJobError
	}
	return statusRequeue
}

// Run grants the job whose spool directory is dir what it asked for. hint is a remark for its owner.
func Run(src config.Source, dir string, relayed bool) (hint string, err error) {
	hint, err = run(src, dir, relayed)
	if err != nil && Status(err) == statusRequeue {
		err = fmt.Errorf("requeued from %s: %w", src.Defaults().Report.Host, err)
	}
	return hint, err
}

func run(src config.Source, dir string, relayed bool) (hint string, err error) {
	cell, err := gridengine.Open()
	if err != nil {
		return "", err
	}
	job, err := enter(cell, dir, relayed)
	if err != nil {
		return "", err
	}
	// A CPU job has no use for more than the names, and must not be held up by broken settings.
	h, settingsErr := local.Open(src)
	h.Spool, cell.Timeout = job.Spool.Path, h.Timeout

	request, described, err := readRequest(cell, job, h.Report)
	switch {
	case err != nil && (Status(err) == statusJobError || errors.Is(err, gridengine.ErrUnknownJob)):
		return "", err
	case err != nil:
		refuse(h, err.Error())
		return "", err
	case request.Cards == 0 && request.ShareBytes == 0 && h.Report.Consumable == "":
		return "", nil // the site hands out whole cards by other means
	case request.Cards == 0 && request.ShareBytes == 0:
		if len(described) > 0 {
			hint = fmt.Sprintf("the job gets no GPU: it asks for %s, but not for %s=N or gpu_share=SIZE", strings.Join(described, ","), h.Report.Consumable)
		}
		return hint, job.Grant(sensor.Grant{}, []string{"CUDA_VISIBLE_DEVICES="})
	case settingsErr != nil:
		refuse(h, settingsErr.Error())
		return "", settingsErr
	}
	if err = assign(h, job, request); err != nil {
		refuse(h, "")
	}
	return "", err
}

// enter finds the job's directory and gives up root, which the launcher has only for the sake of a site's own prolog.
func enter(cell *gridengine.Cell, dir string, relayed bool) (*spool.OwnJob, error) {
	name, err := cell.AdminUser()
	if err != nil {
		return nil, err
	}
	admin, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("the cell's admin user: %w", err)
	}
	ids, _ := admin.GroupIds() // without them a card may be denied, which is reported
	var numbers []int
	for _, id := range append([]string{admin.Uid, admin.Gid}, ids...) {
		n, err := strconv.Atoi(id)
		if err != nil {
			return nil, fmt.Errorf("the cell's admin user: %w", err)
		}
		numbers = append(numbers, n)
	}
	job, err := spool.Enter(dir, cell.Trust(), numbers[0], relayed)
	if err == nil && os.Geteuid() == 0 {
		err = errors.Join(syscall.Setgroups(numbers[1:]), syscall.Setgid(numbers[1]), syscall.Setuid(numbers[0]))
	}
	return job, err
}

func readRequest(cell *gridengine.Cell, job *spool.OwnJob, names format.Options) (sensor.Request, []string, error) {
	out, err := cell.Run("qstat", "-j", job.Number, "-xml")
	if err != nil {
		return sensor.Request{}, nil, err
	}
	resources, err := gridengine.ParseHardRequests(out)
	slots := 1
	if err == nil && slices.ContainsFunc(resources, gridengine.Resource.PerSlot) {
		slots, err = job.Slots()
	}
	if err != nil {
		return sensor.Request{}, nil, err
	}
	return interpret(resources, names, slots)
}

func assign(h *local.Host, job *spool.OwnJob, request sensor.Request) error {
	for deadline := time.Now().Add(clearTime); ; time.Sleep(pollTime) {
		// The driver is read outside the lock, which a hang would otherwise hold.
		reading := h.ProbeBehind([2]string{job.Spool.Join("gpusensor.probe")})
		if d := reading.Driver; d.Status != sensor.OK {
			return fmt.Errorf("%s: %s", d.Status, d.Reason)
		}
		mayClear, err := grant(h, job, request, reading)
		if !mayClear || time.Now().After(deadline) {
			return err
		}
	}
}

// grant also reports whether a refusal might not stand once strangers have left.
func grant(h *local.Host, job *spool.OwnJob, request sensor.Request, reading sensor.Reading) (mayClear bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), h.Timeout)
	defer cancel()
	lock, err := job.LockGrants(ctx)
	if err != nil {
		return false, err
	}
	defer lock.Close()

	s := h.Decide(reading)
	g, err := s.Choose(request)
	if err != nil {
		var states []string
		for _, c := range s.Cards {
			states = append(states, fmt.Sprintf("gpu %d %s", c.Index, c.State))
			mayClear = mayClear || c.Stranger || slices.ContainsFunc(c.Instances, func(in sensor.Instance) bool { return in.Stranger })
		}
		return mayClear, fmt.Errorf("%w (%s)", err, strings.Join(states, ", "))
	}
	return false, job.Grant(g, variables(s, g, h.VisibleByIndex))
}

func variables(s *sensor.Snapshot, g sensor.Grant, byIndex bool) (lines []string) {
	devices := g.Devices
	var indices []string
	for _, c := range s.Cards {
		if c.Ordinal != nil && slices.Contains(g.Devices, c.UUID) {
			indices = append(indices, strconv.Itoa(*c.Ordinal))
		}
	}
	// A MIG instance has no index, nor has any card while one is lost.
	if byIndex && len(indices) == len(devices) {
		devices, lines = indices, []string{"CUDA_DEVICE_ORDER=PCI_BUS_ID"}
	}
	if g.ShareBytes > 0 {
		lines = append(lines, fmt.Sprintf("GPUSENSOR_SHARE_BYTES=%d", g.ShareBytes))
	}
	return append(lines, "CUDA_VISIBLE_DEVICES="+format.Printable(strings.Join(devices, ",")))
}

// refuse tells the sensor, and holds the job back until the sensor knows, so that execd's very
// next load report keeps the job from coming back.
func refuse(h *local.Host, trouble string) {
	if spool.MarkRefusal(store.Dir{Path: h.Spool, Trust: h.Trust}, trouble) != nil {
		return
	}
	marked := time.Now()
	for deadline := time.Now().Add(min(h.Interval+time.Second, noticeTime)); time.Now().Before(deadline); time.Sleep(pollTime / 5) {
		if p := store.Latest(h.Run()); !p.Live() || p.Snapshot.Offer.Cautious && (trouble == "" || p.Snapshot.Time.After(marked)) || p.Snapshot.Driver.Status != sensor.OK {
			return
		}
	}
}
