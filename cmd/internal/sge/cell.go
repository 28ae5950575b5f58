// Package sge talks to a cell through its own qconf, qhost and qstat, and parses what they print.
package sge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/safefs"
)

// Cell is the one that Grid Engine's own commands would find.
type Cell struct {
	Common  string
	Timeout time.Duration // for each command
	// OutputLimit is the most that a command may print. With 0 it is outputLimit.
	OutputLimit int
}

// A host's own calls print far less than the others, which cover the cell.
const (
	HostOutputLimit = 32 << 20
	outputLimit     = 128 << 20
	errorLimit      = 64 << 10
)

// output gathers what a command prints, in pieces so that it takes no more memory than that. At its limit it calls full.
type output struct {
	pieces []string
	room   int
	full   func()
}

func (o *output) Write(data []byte) (int, error) {
	if o.room -= len(data); o.room < 0 {
		o.full()
	} else {
		o.pieces = append(o.pieces, string(data))
	}
	return len(data), nil
}

func (o *output) String() string { return strings.Join(o.pieces, "") }

// Open checks that there is a cell, but not yet that it answers.
func Open() (*Cell, error) {
	common := config.CommonDir()
	if common == "" {
		return nil, errors.New("no Grid Engine cell: SGE_ROOT is not set (source the cell's settings.sh)")
	}
	if _, err := os.Stat(filepath.Join(common, "act_qmaster")); err != nil {
		return nil, fmt.Errorf("no Grid Engine cell: %w (check SGE_ROOT and SGE_CELL)", err)
	}
	common, err := filepath.Abs(common)
	return &Cell{Common: common, Timeout: 2 * time.Minute}, err
}

// Root returns $SGE_ROOT.
func (c *Cell) Root() string { return filepath.Dir(filepath.Dir(c.Common)) }

// Name returns $SGE_CELL.
func (c *Cell) Name() string { return filepath.Base(filepath.Dir(c.Common)) }

// Trust returns the rule for paths in this cell.
func (c *Cell) Trust() safefs.Trust { return safefs.Trust{Common: c.Common} }

// Files returns the common directory.
func (c *Cell) Files() safefs.Dir { return safefs.Dir{Path: c.Common, Trust: c.Trust()} }

// AsOwner does work on setup's files with the rights of their folder's owner, since root may have none on a file server.
func (c *Cell) AsOwner(work func() error) error {
	own := safefs.Dir{Path: c.Files().Join(filepath.Dir(SensorLauncher))}
	if _, err := os.Stat(own.Path); err != nil {
		return c.Files().AsOwner(work)
	}
	return own.AsOwner(work)
}

type unreachable struct{ error }

// Unreachable reports whether err is that of a command which qmaster has not answered.
func Unreachable(err error) bool {
	_, is := errors.AsType[unreachable](err)
	return is
}

// Run runs one of the cell's commands, with no shell, and returns its output.
func (c *Cell) Run(name string, args ...string) (string, error) {
	path, err := c.Locate(name)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.Timeout)
	defer cancel()
	limit := cmp.Or(c.OutputLimit, outputLimit)
	stdout, stderr := output{room: limit, full: cancel}, output{room: errorLimit, full: func() {}}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "SGE_SINGLE_LINE=1", "SGE_ROOT="+c.Root(), "SGE_CELL="+c.Name())
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	err = cmd.Run()
	command := strings.Join(append([]string{name}, args[:min(len(args), 2)]...), " ")
	if stdout.room < 0 {
		return "", fmt.Errorf("%s printed more than the limit of %d MiB", command, limit>>20)
	} else if err == nil {
		return stdout.String(), nil
	}
	said := strings.Join(strings.Fields(cmp.Or(stderr.String(), stdout.String(), err.Error())), " ")
	switch {
	case ctx.Err() != nil:
		return "", unreachable{fmt.Errorf("qmaster did not answer %s within %v", command, c.Timeout)}
	case strings.Contains(said, "commlib error"), strings.Contains(said, "unable to contact qmaster"):
		return "", unreachable{fmt.Errorf("cannot reach qmaster: %s: %s", command, said)}
	}
	return "", fmt.Errorf("%s: %s", command, said)
}

// List runs a qconf option that prints names, which fails when there are none.
func (c *Cell) List(option string) ([]string, error) {
	out, err := c.Run("qconf", option)
	if err != nil && strings.Contains(err.Error(), ": no ") && strings.HasSuffix(err.Error(), " defined") {
		return nil, nil
	}
	return strings.Fields(out), err
}

// Show runs a qconf option that prints an object, for many objects in few calls.
func (c *Cell) Show(option string, names []string) (string, error) {
	const perCall = 500
	var all strings.Builder
	for batch := range slices.Chunk(names, perCall) {
		var args []string
		for _, name := range batch {
			args = append(args, option, name)
		}
		out, err := c.Run("qconf", args...)
		if err != nil {
			return "", err
		}
		all.WriteString(out)
	}
	return all.String(), nil
}

// staticLoad matches the load values that qselect takes into account. It finds no queue for a request for any other.
var staticLoad = regexp.MustCompile(`^(arch|num_proc|m_.*|(mem|swap|virtual)_total)$`)

// WithoutLoads drops the job's requests for what a host has as a load value, which Select cannot judge.
func (c *Cell) WithoutLoads(job Job, host string) Job {
	h, _ := c.Host(host)
	job.Resources = slices.DeleteFunc(slices.Clone(job.Resources), func(r Resource) bool {
		return slices.Contains(h.Loads, r.Name) && !staticLoad.MatchString(r.Name)
	})
	return job
}

// Host returns one host, with the named values or else all. Unlike qconf, qhost works on a host that is only a submit host.
func (c *Cell) Host(name string, values ...string) (HostStatus, error) {
	args := []string{"-F"}
	if len(values) > 0 {
		args = append(args, strings.Join(values, ","))
	}
	out, err := c.Run("qhost", append(args, "-h", name, "-xml")...)
	if err != nil {
		return HostStatus{}, err
	}
	hosts, err := ParseHostStatus(out)
	if at := slices.IndexFunc(hosts, func(h HostStatus) bool { return h.Name != "global" }); at >= 0 && err == nil {
		return hosts[at], nil
	}
	return HostStatus{}, cmp.Or(err, fmt.Errorf("qhost does not know %s", name))
}

// Select returns the queue instances whose configuration admits a job, whatever their state and load.
func (c *Cell) Select(job Job) ([]string, error) {
	args := job.Options()
	if job.Owner != "" {
		args = append(args, "-U", job.Owner)
	}
	if job.PE != "" {
		args = append(args, "-pe", job.PE)
	}
	out, err := c.Run("qselect", args...)
	if Unreachable(err) { // it also fails if there is none
		return nil, err
	}
	return strings.Fields(out), nil
}

// HostOf returns the host of a queue instance.
func HostOf(queue string) string { return queue[strings.IndexByte(queue, '@')+1:] }
