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
	"path/filepath"
	"regexp"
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

// line is a finished record, an event or an inventory, with the name of the file in records_dir that it is for.
type line struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func newLine[T records.Record | records.Event | records.Inventory](when time.Time, suffix string, content T) line {
	return line{records.MonthFile(when, suffix), string(records.Encode(content))}
}

// backlog is the file in state_dir whose lines wait for records_dir. It exists only while some do.
type backlog struct {
	mu sync.Mutex
	// unsaved are those that the file has not taken. gone counts all that have left this list.
	unsaved []line
	gone    int
}

// keep takes lines into memory, and returns how many it has had to drop.
func (b *backlog) keep(lines []line) (dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	room := len(lines)
	if len(b.unsaved) > 0 {
		room = min(room, max(mostUnsaved-len(b.unsaved), 0))
	}
	b.unsaved = append(b.unsaved, lines[:room]...)
	return len(lines) - room
}

func (b *backlog) inMemory() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.unsaved)
}

// flush moves them on to the file.
func (b *backlog) flush(dir safefs.Dir) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.unsaved) == 0 {
		return nil
	}
	err := b.add(dir, b.unsaved)
	if err == nil {
		b.unsaved, b.gone = nil, b.gone+len(b.unsaved)
	}
	return err
}

func (b *backlog) add(dir safefs.Dir, lines []line) error {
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

// batch is some lines, from the file or else from memory.
type batch struct {
	lines []line
	end   int64 // in the file
	gone  int   // what backlog.gone is to be after them
}

// next returns the first lines that have not been copied. Those in memory come first, since a restart would lose them.
func (b *backlog) next(dir safefs.Dir) (next batch, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for size := 0; size < batchSize && len(next.lines) < len(b.unsaved); size += len(next.lines[len(next.lines)-1].Text) {
		next.lines = append(next.lines, b.unsaved[len(next.lines)])
	}
	if len(next.lines) > 0 {
		next.gone = b.gone + len(next.lines)
		return next, nil
	}
	return nextInFile(dir)
}

// monthFile matches the names that a line can be for.
var monthFile = regexp.MustCompile(`^[0-9]{4}-[0-9]{2}[\w.-]*$`)

// nextInFile removes the file if all of it has been copied.
func nextInFile(dir safefs.Dir) (next batch, err error) {
	f, err := dir.OpenFile(backlogFile, os.O_RDONLY, 0)
	if safefs.Absent(err) {
		return next, nil
	} else if err != nil {
		return next, err
	}
	defer f.Close()
	// With a damaged header all is copied anew.
	var version int
	if _, _ = fmt.Fscanf(f, "version %d copied %d\n", &version, &next.end); version > 1 {
		return next, fmt.Errorf("%s is from a newer gpusensor", dir.Join(backlogFile))
	}
	reader := bufio.NewReader(io.NewSectionReader(f, next.end, math.MaxInt64/2))
	for size := 0; size < batchSize; {
		text, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return next, err
		}
		name, content, _ := bytes.Cut(text, []byte(" "))
		if json.Valid(content) && monthFile.Match(name) { // unlike the header, or half a line from before a crash
			next.lines, size = append(next.lines, line{string(name), string(content)}), size+len(text)
		}
		next.end += int64(len(text))
	}
	if len(next.lines) == 0 {
		return next, dir.Remove(backlogFile)
	}
	return next, nil
}

func (b *backlog) markCopied(dir safefs.Dir, copied batch) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if copied.end == 0 {
		n := max(copied.gone-b.gone, 0) // they may have gone to the file meanwhile
		b.unsaved, b.gone = b.unsaved[n:], b.gone+n
		return nil
	}
	f, err := dir.OpenFile(backlogFile, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, backlogHeader, copied.end)
	return errors.Join(err, f.Sync(), f.Close())
}

// migrate takes over an outbox, the earlier format, in which each line was a file. One that cannot be read stays there.
func (b *backlog) migrate(dir safefs.Dir) error {
	const outbox = "outbox"
	files, err := dir.List(outbox)
	if safefs.Absent(err) {
		return nil
	}
	for _, f := range files {
		err = errors.Join(err, b.takeOver(dir, outbox+"/"+f.Name()))
	}
	if err != nil {
		return err
	}
	return dir.Remove(outbox)
}

func (b *backlog) takeOver(dir safefs.Dir, name string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !strings.HasPrefix(filepath.Base(name), ".") {
		text, err := dir.Read(name, records.LongestLine)
		if err == nil {
			err = b.add(dir, []line{{filepath.Base(name), strings.TrimSuffix(string(text), "\n") + "\n"}})
		}
		if err != nil {
			return err
		}
	}
	return dir.Remove(name)
}
