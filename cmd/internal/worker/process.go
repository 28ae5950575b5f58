package worker

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"time"

	"gpusensor/cmd/internal/proc"
)

// reapTime is how long a killed worker is waited for. One stuck in the driver may never end.
const reapTime = 200 * time.Millisecond

// process is a worker as its parent sees it.
type process struct {
	cmd      *exec.Cmd
	started  time.Time
	requests *os.File
	messages chan message
	dismiss  chan struct{}
	ended    chan struct{} // closed once it has been reaped
	stderr   lastWords
}

func start() (*process, error) {
	requestsIn, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer requestsIn.Close()
	messages, messagesOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, requests.Close())
	}
	defer messagesOut.Close()

	p := &process{
		started: time.Now(), requests: requests,
		messages: make(chan message), dismiss: make(chan struct{}), ended: make(chan struct{}),
	}
	p.cmd = proc.Self(Argument)
	p.cmd.Stderr, p.cmd.ExtraFiles, p.cmd.WaitDelay = &p.stderr, []*os.File{requestsIn, messagesOut}, reapTime/2
	wait, err := proc.Start(p.cmd)
	if err != nil {
		return nil, errors.Join(err, requests.Close(), messages.Close())
	}
	go func() {
		defer close(p.ended)
		<-wait
		_, _ = requests.Close(), messages.Close()
	}()
	go p.relay(json.NewDecoder(messages))
	return p, nil
}

func (p *process) relay(in *json.Decoder) {
	for {
		var m message
		if in.Decode(&m) != nil {
			return
		}
		if m.Reading != nil {
			m.Reading.Time = time.Now().Add(-m.Age)
		}
		select {
		case p.messages <- m:
		case <-p.dismiss:
			return
		}
	}
}

// kill reports whether the process is gone.
func (p *process) kill() bool {
	close(p.dismiss)
	_ = p.cmd.Process.Kill()
	select {
	case <-p.ended:
		return true
	case <-time.After(reapTime):
		return false
	}
}

func (p *process) exists() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// cause says why the process ended. It may be called once that has happened.
func (p *process) cause() string {
	return cmp.Or(p.stderr.found, p.cmd.ProcessState.String())
}

var fatalLine = regexp.MustCompile(`(SIG[A-Z]+: .*|panic: .*|fatal error: .*|symbol lookup error.*)\n`)

// lastWords picks the line that names a crash out of the library's chatter and the stack traces.
type lastWords struct {
	recent []byte
	found  string
}

func (w *lastWords) Write(data []byte) (int, error) {
	const longestLine = 512
	if w.found == "" {
		w.recent = append(w.recent, data...)
		if match := fatalLine.FindSubmatch(w.recent); match != nil {
			w.found = string(match[1])
		}
		w.recent = w.recent[max(0, len(w.recent)-longestLine):]
	}
	return len(data), nil
}
