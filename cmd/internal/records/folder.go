package records

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/segmentio/encoding/json" // the standard library's is too slow for a million lines

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/sge"
)

// The files in a host's directory. A line goes to the month, in UTC, in which its job ended.
const (
	monthLayout    = "2006-01"
	JobsSuffix     = ".jsonl"
	EventsSuffix   = ".events.jsonl"
	CardsSuffix    = ".cards.jsonl"
	actionsSuffix  = ".actions.jsonl"  // beside the hosts' directories
	releasesSuffix = ".releases.jsonl" // likewise
	DeliveredFile  = "delivered.json"
	RunningFile    = "running.jsonl"
	LongestLine    = 1 << 20
)

var monthFile = regexp.MustCompile(`^(\d{4}-\d\d)(\..*)$`)

// Folder reads records_dir.
type Folder struct {
	Path  string
	Rates map[string]config.Price // by model
	// Skipped counts the lines that are damaged, half-written or of a newer version.
	Skipped int

	reader *bufio.Reader
}

// hosts returns the directories of the hosts, or of the one that is named.
func (f *Folder) hosts(only string) (dirs []string, err error) {
	entries, err := os.ReadDir(f.Path)
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != "lost+found" && entry.Name()[0] != '.' && (only == "" || sge.SameHost(entry.Name(), only)) {
			dirs = append(dirs, filepath.Join(f.Path, entry.Name()))
		}
	}
	return dirs, err
}

// monthName is the name of a month's file, in its two parts.
type monthName struct{ month, suffix string }

// monthNames lists those of a directory, oldest first.
func monthNames(dir string) (names []monthName, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if parts := monthFile.FindStringSubmatch(entry.Name()); parts != nil {
			names = append(names, monthName{parts[1], parts[2]})
		}
	}
	return names, err
}

// eachMonth reads a host's files of one kind that can hold a line from since on.
func (f *Folder) eachMonth(dir, suffix string, since time.Time, take func(line []byte) (ok bool)) error {
	names, err := monthNames(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if name.suffix == suffix && name.month >= since.UTC().Format(monthLayout) {
			if err := f.eachLine(filepath.Join(dir, name.month+suffix), take); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachLine takes a missing file for an empty one.
func (f *Folder) eachLine(path string, take func(line []byte) (ok bool)) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if safefs.Absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if f.reader == nil {
		f.reader = bufio.NewReaderSize(nil, LongestLine)
	}
	f.reader.Reset(file)
	for tooLong := false; ; {
		line, err := f.reader.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			tooLong = true
			continue
		}
		if tooLong || len(bytes.TrimSpace(line)) > 0 && !take(line) {
			f.Skipped++
		}
		tooLong = false
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Each yields the finished and the running jobs whose lines hold the text in must. It may leave out those that ended before since.
// A record holds until the next is read, since allocating each would take as long as parsing it.
func (f *Folder) Each(since time.Time, must string, yield func(*Record)) error {
	dirs, err := f.hosts("")
	if err != nil {
		return err
	}
	r := new(Record)
	parsing := func(yield func(*Record)) func([]byte) bool {
		return func(line []byte) bool {
			if !bytes.Contains(line, []byte(must)) {
				return true
			}
			r.reset()
			ok := json.Unmarshal(line, r) == nil && r.Valid()
			if ok {
				yield(r)
			}
			return ok
		}
	}
	for _, dir := range dirs {
		running := map[string]*Record{}
		if err := f.eachLine(filepath.Join(dir, RunningFile), parsing(func(r *Record) { running[r.Job] = new(r.clone()) })); err != nil {
			return err
		}
		if err := f.eachMonth(dir, JobsSuffix, since, parsing(func(r *Record) {
			if earlier := running[r.Job]; earlier != nil && earlier.Start.Equal(r.Start) {
				delete(running, r.Job)
			}
			yield(r)
		})); err != nil {
			return err
		}
		for _, r := range running {
			yield(r)
		}
	}
	return nil
}
