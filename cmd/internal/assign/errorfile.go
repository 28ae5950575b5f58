package assign

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"gpusensor/cmd/internal/gridengine/spool"
)

const writeTime = 2 * time.Second

// AddTo ends a finished job's error file with text, unless the job has removed the file.
func AddTo(file spool.ErrorFile, text string) error { return appendTo(file, text, 0) }

// appendTo writes with the rights of the job's owner, who has chosen the path. flags can add os.O_CREATE.
func appendTo(file spool.ErrorFile, text string, flags int) error {
	done := make(chan error, 1)
	go func() { done <- onThreadOf(file.Owner, func() error { return appendText(file, text, flags) }) }()
	select {
	case err := <-done:
		return err
	case <-time.After(writeTime):
		return fmt.Errorf("the file system has not answered within %v", writeTime)
	}
}

// appendText finds the file as the shepherd does, and touches none but a regular one.
func appendText(file spool.ErrorFile, text string, flags int) error {
	path := file.Path
	if !filepath.IsAbs(path) {
		path = file.Dir + "/" + path
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path += "/" + file.Name
	}
	irregular := fmt.Errorf("%s is not a regular file", path)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return irregular
	}
	f, err := os.OpenFile(path, flags|os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o644)
	if err != nil {
		return err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.Join(irregular, f.Close())
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
