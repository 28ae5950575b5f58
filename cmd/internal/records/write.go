package records

import (
	"bytes"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"encoding/json"

	"gpusensor/cmd/internal/safefs"
)

// checkedTail is how much of a file's end is searched for lines that come again.
const checkedTail = 256 << 10

// MonthFile returns the name of the file for a line of this time and kind.
func MonthFile(when time.Time, suffix string) string { return when.UTC().Format(monthLayout) + suffix }

// Encode returns a line.
func Encode[T Record | Event | Inventory | Action | Release | Delivered](content T) []byte {
	text, _ := json.Marshal(content) // which holds nothing that JSON lacks
	return append(text, '\n')
}

// identity returns the start of a job's record, up to its end time, or all of any other line. A sensor that
// could not save its state knows of the same run again after a restart, but not when that ended.
func identity(line []byte) []byte {
	if at := bytes.Index(line, []byte(`,"end":"`)); at >= 0 && bytes.Contains(line, []byte(`"cut_short":true`)) {
		return line[:at]
	}
	return line
}

// Append leaves out the lines that are at the file's end already, from a writer that was ended before it could note that.
func Append(dir safefs.Dir, name string, lines ...[]byte) error {
	f, err := dir.OpenFile(name, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	tail := make([]byte, min(size, checkedTail))
	if _, err := f.ReadAt(tail, size-int64(len(tail))); err != nil {
		return err
	}
	var text []byte
	if len(tail) > 0 && !bytes.HasSuffix(tail, []byte("\n")) {
		text, tail = append(text, '\n'), append(tail, '\n') // so that half a line does not spoil the next
	}
	for _, l := range lines {
		if !bytes.Contains(tail, identity(l)) {
			text = append(text, l...)
		}
	}
	if _, err := f.Write(text); err != nil {
		return errors.Join(err, f.Truncate(size))
	}
	return f.Sync()
}
