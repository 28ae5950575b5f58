package spool

import "fmt"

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
