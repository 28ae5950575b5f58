// Package jsv checks a job's request for GPUs when it is submitted, as a job submission verifier that qsub runs.
package jsv

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"

	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
)

const (
	// Deadline is well within the 10 s after which qsub gives up on a verifier, and refuses the job.
	Deadline   = 3 * time.Second
	longest    = 64 << 10 // of a line that is read; the rest of a longer one is skipped
	mostToShow = 900
)

// Submission is the part of a job that matters.
type Submission struct {
	Hard, Soft    string // the lists of -l
	Master, Slave string // the hard ones in those scopes
	sge.Job
}

// Result is the zero value for a job that is accepted as it is.
type Result struct {
	Reject   string
	Hard     string // in place of the job's list
	Warnings []string
}

// Serve answers until QUIT or the end of input. A job is accepted if check is slow or panics.
func Serve(in io.Reader, out io.Writer, check func(Submission) Result) {
	var job Submission
	var least, most string
	whole := true
	for lines := bufio.NewReaderSize(in, longest); ; {
		line, cut, err := readLine(lines)
		if err != nil {
			return
		}
		command, rest, _ := strings.Cut(line, " ")
		switch name, value, _ := strings.Cut(rest, " "); {
		case line == "QUIT":
			return
		case line == "START":
			job, least, most, whole = Submission{}, "", "", true
			fmt.Fprintln(out, "STARTED")
		case line == "BEGIN" && whole:
			job.SetRange(least + "," + most)
			inTime(check, job).write(out)
		case line == "BEGIN":
			Result{}.write(out)
		case command != "PARAM":
		case name == "l_hard":
			job.Hard, whole = value, whole && !cut
		case name == "master_l_hard":
			job.Master, whole = value, whole && !cut
		case name == "slave_l_hard":
			job.Slave, whole = value, whole && !cut
		case name == "l_soft":
			job.Soft = value
		case name == "q_hard":
			job.Queues = strings.Split(value, ",")
		case name == "pe_name":
			job.PE = value
		case name == "pe_min":
			least = value
		case name == "pe_max":
			most = value
		}
	}
}

func readLine(r *bufio.Reader) (line string, cut bool, err error) {
	data, cut, err := r.ReadLine()
	line = string(data)
	for more := cut; more && err == nil; {
		_, more, err = r.ReadLine()
	}
	return line, cut, err
}

func inTime(check func(Submission) Result, job Submission) Result {
	done := make(chan Result, 1)
	go func() {
		var r Result
		defer func() {
			_ = recover()
			done <- r
		}()
		r = check(job)
	}()
	select {
	case r := <-done:
		return r
	case <-time.After(Deadline):
		return Result{}
	}
}

func (r Result) write(out io.Writer) {
	message := func(text string) string {
		return "gpusensor: " + format.Printable(text[:min(len(text), mostToShow)])
	}
	text := ""
	for _, warning := range r.Warnings {
		text += "LOG WARNING " + message(warning) + "\n"
	}
	switch {
	case r.Reject != "":
		text += "RESULT STATE REJECT " + message(r.Reject)
	case r.Hard != "":
		text += "PARAM l_hard " + r.Hard + "\nRESULT STATE CORRECT"
	default:
		text += "RESULT STATE ACCEPT"
	}
	fmt.Fprintln(out, text)
}
