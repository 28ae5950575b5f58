package meter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"gpusensor/cmd/internal/proc"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
)

// Argument makes the binary carry out one delivery.
const Argument = "__records"

// delivery is one visit to records_dir. It takes a process of its own, since one with a thread that is stuck
// on a file server cannot end, and a sensor that cannot end is not replaced.
type delivery struct {
	Shared safefs.Dir
	Host   string
	Lines  []line
	// Running replaces the file of the running jobs, unless it is nil.
	Running *string
	// Complete is set if no line waits behind these.
	Complete records.Delivered
}

func (d delivery) send() error {
	request, err := json.Marshal(d)
	if err != nil {
		return err
	}
	var said bytes.Buffer
	cmd := proc.Self(Argument)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(request), &said
	wait, err := proc.Start(cmd)
	if err == nil {
		err = <-wait
	}
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		return errors.New(cmp.Or(strings.TrimSpace(said.String()), err.Error()))
	}
	return err
}

// Main is the other side of that.
func Main() {
	var d delivery
	err := json.NewDecoder(os.Stdin).Decode(&d)
	if err == nil {
		err = d.carryOut()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// carryOut never makes records_dir itself, which may be a share that is not mounted.
func (d delivery) carryOut() error {
	host := safefs.Dir{Path: d.Shared.Join(d.Host), Trust: d.Shared.Trust}
	if err := d.Shared.AsOwner(host.Make); err != nil {
		return err
	}
	shared := records.Folder{Path: d.Shared.Path}
	return host.AsOwner(func() error {
		for rest := d.Lines; len(rest) > 0; {
			var texts [][]byte
			name := rest[0].Name
			for ; len(rest) > 0 && rest[0].Name == name; rest = rest[1:] {
				texts = append(texts, shared.WithEnding([]byte(rest[0].Text)))
			}
			if err := records.Append(host, name, texts...); err != nil {
				return err
			}
		}
		// This comes last, so that a reader finds each job in the one file or the other.
		var err error
		switch {
		case d.Running == nil:
			return nil
		case *d.Running == "":
			err = host.Remove(records.RunningFile)
		default:
			err = host.Replace(records.RunningFile, []byte(*d.Running), 0o644)
		}
		if err != nil || d.Complete.Time.IsZero() {
			return err
		}
		return host.Replace(records.DeliveredFile, records.Encode(d.Complete), 0o644)
	})
}
