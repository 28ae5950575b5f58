package config

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"
)

// SettleTime is how long a file must stay the same before its content is taken for finished.
const SettleTime = 2 * time.Second

// stamp is the same for as long as the settings file is.
type stamp struct {
	path    string
	inode   uint64
	size    int64
	changed syscall.Timespec
}

func (src Source) stamp() stamp {
	for _, path := range src.paths() {
		var stat syscall.Stat_t
		if err := syscall.Stat(path, &stat); !errors.Is(err, fs.ErrNotExist) {
			return stamp{path, stat.Ino, stat.Size, stat.Ctim}
		}
	}
	return stamp{}
}

// Follower keeps a running sensor's settings in step with the file.
type Follower struct {
	Source Source

	settings    Settings
	good        bool // a valid file, or the lack of one, has been read
	first, seen stamp
	since       time.Time // when the file was first seen as it is, by this host's clock rather than a file server's
	taken       bool      // it has been read since it settled
}

// Current returns the settings in force. While the file is wrong they are the last good ones, with Policy.Problem set.
func (f *Follower) Current() Settings {
	first := f.since.IsZero()
	if now := f.Source.stamp(); first || now != f.seen {
		f.seen, f.since, f.taken = now, time.Now(), false
	}
	if first {
		f.first = f.seen
	}
	settled := time.Since(f.since) >= SettleTime
	// A problem may lie outside the file, in its directory or on its server, so it is looked at again.
	if !first && (!settled || f.taken && f.settings.Policy.Problem == "") {
		return f.settings
	}

	loaded, err := f.Source.Load()
	if !first && f.Source.stamp() != f.seen {
		return f.settings
	}
	f.taken = settled
	if err == nil && !first && loaded.Blank && !f.settings.Blank {
		err = fmt.Errorf("%s is now empty or gone: restore it, or put a comment in it to go back to the defaults", f.settings.Path)
	}
	if err == nil || !f.good && !loaded.Blank || first {
		f.settings = loaded
	}
	f.good = f.good || err == nil
	if err != nil {
		f.settings.Policy.Problem, f.settings.Policy.Untrusted = err.Error(), !f.good
	}
	return f.settings
}

// Within returns how soon Current should be called again: after interval, or when an edit will have settled.
func (f *Follower) Within(interval time.Duration) time.Duration {
	if f.taken || f.seen == f.first {
		return interval
	}
	return min(interval, SettleTime)
}
