package config

import (
	"errors"
	"log/syslog"
	"os"
	"strings"
	"syscall"

	"gpusensor/cmd/internal/safefs"
)

// WriteLog opens the log for each line, which are few, and so follows rotation and a restarted syslog.
func (s Settings) WriteLog(line string) error {
	if s.Log == Syslog || safefs.Untrusted(s.CheckLog()) {
		return writeSyslog(line)
	}
	f, err := os.OpenFile(s.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Close())
}

func writeSyslog(line string) error {
	_, line, _ = strings.Cut(line, " ") // syslog adds its own time
	priority := syslog.LOG_WARNING
	if strings.HasPrefix(line, "level=INFO") {
		priority = syslog.LOG_INFO
	}
	w, err := syslog.New(syslog.LOG_DAEMON|priority, "gpusensor")
	if err != nil {
		return err
	}
	_, err = w.Write([]byte(line))
	return errors.Join(err, w.Close())
}
