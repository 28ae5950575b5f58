package assign

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpusensor/cmd/internal/socket"
	"gpusensor/format"
	"gpusensor/sensor"
)

// remarks returns what the job's owner will not expect.
func (c *client) remarks(a socket.Applicant) (remarks []string) {
	consumable := c.settings.Report.Consumable
	here, _ := Interpret(a, c.settings, sensor.Offer{})
	a.Remote = true
	elsewhere, _ := Interpret(a, c.settings, sensor.Offer{})
	switch {
	case consumable == "":
	case here.Empty() && len(here.kind) > 0:
		remarks = append(remarks, fmt.Sprintf("the job gets no GPU: it asks for %s, but not for %s=N or gpu_share=SIZE", strings.Join(here.kind, ","), consumable))
	case a.Spread && !here.Empty() && elsewhere.Empty():
		remarks = append(remarks, fmt.Sprintf("%s is for this host alone, so the job's tasks on other hosts get no GPU: ask for %s=N instead", here.Text, format.PerSlotName))
	}
	if ids, _ := c.task.Submitted(idsName); !slices.Contains([]string{"", "index", "uuid"}, strings.ToLower(ids)) {
		remarks = append(remarks, fmt.Sprintf("%s=%.20q is ignored: it can be index or uuid", idsName, ids))
	}
	return remarks
}

// appendScript finds the file as the shepherd will: a directory gets the job's default name.
const appendScript = `file=$1; [ ! -d "$file" ] || file=$file/$2; cat >>"$file"`

// tell adds the remarks to a batch job's error file, if it can. The submitter chooses that path, so the writing is done as them.
func (c *client) tell(a socket.Applicant) {
	task, text := c.task, ""
	for _, remark := range c.remarks(a) {
		text += "gpusensor: " + format.Printable(remark) + "\n"
	}
	if text == "" || task.Interactive() {
		return
	}
	owner, err := credentials(task.Config("job_owner"))
	if err != nil {
		return
	}
	path, letter := task.Config("stderr_path"), "e"
	if task.Config("merge_stderr") == "1" {
		path, letter = task.Config("stdout_path"), "o"
	}
	name := fmt.Sprintf("%s.%s%s", task.Config("job_name"), letter, task.Number())
	if index := task.Config("ja_task_id"); index != "0" {
		name += "." + index
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", appendScript, "sh", path, name)
	cmd.Dir, cmd.Env, cmd.Stdin = task.Config("cwd"), []string{"PATH=/usr/bin:/bin"}, strings.NewReader(text)
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Credential: owner}, time.Second
	_ = asRoot(cmd.Run) // a remark is no reason to hold up a job
}
