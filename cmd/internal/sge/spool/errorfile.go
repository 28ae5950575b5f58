package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"gpusensor/cmd/internal/safefs"
)

// ErrorFile is where a batch job's errors go. The submitter has chosen all of it but Owner.
type ErrorFile struct {
	Owner string `json:"owner"`
	Dir   string `json:"dir"` // the job's working directory
	Path  string `json:"path"`
	Name  string `json:"name"` // of the file, if Path is a directory
}

// ErrorFile returns nil for an interactive job, and for one whose script runs on another host.
func (t Task) ErrorFile() *ErrorFile {
	f := &ErrorFile{Owner: t.Config("job_owner"), Dir: t.Config("cwd"), Path: t.Config("stderr_path")}
	letter := "e"
	if t.Config("merge_stderr") == "1" {
		f.Path, letter = t.Config("stdout_path"), "o"
	}
	if f.Owner == "" || f.Dir == "" || f.Path == "" || t.Interactive() {
		return nil
	}
	f.Name = fmt.Sprintf("%s.%s%s", t.Config("job_name"), letter, t.Number())
	if index := t.Config("ja_task_id"); index != "0" {
		f.Name += "." + index
	}
	return f
}

const writeTime = 2 * time.Second

// Append writes with the rights of the job's owner, who has chosen the path. flags can add os.O_CREATE.
func (file ErrorFile) Append(text string, flags int) error {
	done := make(chan error, 1)
	go func() { done <- safefs.AsUser(file.Owner, func() error { return file.appendText(text, flags) }) }()
	select {
	case err := <-done:
		return err
	case <-time.After(writeTime):
		return fmt.Errorf("the file system has not answered within %v", writeTime)
	}
}

// appendText finds the file as the shepherd does, and touches none but a regular one.
func (file ErrorFile) appendText(text string, flags int) error {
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
