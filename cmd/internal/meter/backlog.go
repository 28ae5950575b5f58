package meter

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"time"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
)

const (
	backlogFile = "backlog"
	// backlogHeader has the offset up to which the file has been copied. Its width is fixed, so it is rewritten in place.
	backlogHeader = "version 1 copied %20d\n"
	// batchSize is about how much is copied at a time. It is well within what records.Append checks for repeats.
	batchSize = 64 << 10
)

func usageDir(s config.Settings) safefs.Dir {
	return safefs.Dir{Path: s.State().Join("usage"), Trust: s.Trust}
}

// line is a finished record or an event, with the name of the file in records_dir that it is for.
type line struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func newLine[T records.Record | records.Event](when time.Time, suffix string, content T) line {
	return line{records.MonthFile(when, suffix), string(records.Encode(content))}
}

// backlog is the file in state_dir whose lines wait for records_dir. It exists only while some do.
type backlog struct{ mu sync.Mutex }

func (b *backlog) add(dir safefs.Dir, lines []line) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, err := os.Lstat(dir.Join(backlogFile)); safefs.Absent(err) {
		if err := dir.ReplaceDurably(backlogFile, fmt.Appendf(nil, backlogHeader, 0), 0o644); err != nil {
			return err
		}
	}
	texts := make([][]byte, len(lines))
	for i, l := range lines {
		texts[i] = []byte(l.Name[strings.IndexByte(l.Name, '_')+1:] + " " + l.Text) // in an outbox a name had a prefix
	}
	return records.Append(dir, backlogFile, texts...)
}

// batch is a run of lines for one file.
type batch struct {
	name  string
	lines [][]byte
	end   int64 // in the backlog
}

// next returns the first lines that have not been copied. If there are none, it removes the file.
func (b *backlog) next(dir safefs.Dir) (next batch, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f, err := dir.OpenFile(backlogFile, os.O_RDONLY, 0)
	if safefs.Absent(err) {
		return next, nil
	} else if err != nil {
		return next, err
	}
	defer f.Close()
	if _, err := fmt.Fscanf(f, "version 1 copied %d\n", &next.end); err != nil {
		return next, fmt.Errorf("%s is damaged, or from a newer gpusensor", dir.Join(backlogFile))
	}
	reader := bufio.NewReader(io.NewSectionReader(f, next.end, math.MaxInt32))
	for size := 0; size < batchSize; {
		text, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return next, err
		}
		name, content, _ := bytes.Cut(text, []byte(" "))
		if json.Valid(content) { // unlike the header, or half a line from before a crash
			if len(next.lines) > 0 && string(name) != next.name {
				break
			}
			next.name, next.lines, size = string(name), append(next.lines, content), size+len(text)
		}
		next.end += int64(len(text))
	}
	if len(next.lines) == 0 {
		return next, dir.Remove(backlogFile)
	}
	return next, nil
}

func (b *backlog) markCopied(dir safefs.Dir, end int64) error {
	f, err := dir.OpenFile(backlogFile, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, backlogHeader, end)
	return errors.Join(err, f.Sync(), f.Close())
}

// migrate takes over an outbox, the earlier format, in which each line was a file.
func (b *backlog) migrate(dir safefs.Dir) error {
	const outbox = "outbox"
	files, err := dir.List(outbox)
	if safefs.Absent(err) {
		return nil
	}
	for _, f := range files {
		name := outbox + "/" + f.Name()
		if !strings.HasPrefix(f.Name(), ".") {
			var text []byte
			if text, err = dir.Read(name, records.LongestLine); err == nil {
				err = b.add(dir, []line{{f.Name(), string(text)}})
			}
		}
		if err == nil {
			err = dir.Remove(name)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(err, dir.Remove(outbox))
}
