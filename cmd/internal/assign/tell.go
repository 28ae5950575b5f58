package assign

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpusensor/cmd/internal/gridengine/spool"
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

// tell adds the remarks to a batch job's error file, if it can.
func (c *client) tell(a socket.Applicant) {
	text := ""
	for _, remark := range c.remarks(a) {
		text += "gpusensor: " + format.Printable(remark) + "\n"
	}
	if text == "" {
		return
	}
	if file := c.task.ErrorFile(); file != nil {
		_ = asRoot(func() error { return writeAsOwner(*file, findScript+appendScript, text) }) // a remark is no reason to hold up a job
	}
}

// AddTo ends a finished job's error file with text, unless the job has removed the file.
func AddTo(file spool.ErrorFile, text string) error {
	return writeAsOwner(file, findScript+`[ -f "$file" ] || exit 0; `+appendScript, text)
}

const (
	// findScript finds the file as the shepherd does: a directory gets the job's default name.
	findScript   = `cd "$1" || exit; file=$2; [ ! -d "$file" ] || file=$file/$3; `
	appendScript = `exec cat >>"$file"`
)

// writeAsOwner takes on the rights of the job's owner, who has chosen the path.
func writeAsOwner(file spool.ErrorFile, script, text string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script, "sh", file.Dir, file.Path, file.Name)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.WaitDelay = "/", []string{"PATH=/usr/bin:/bin"}, strings.NewReader(text), time.Second
	if os.Geteuid() == 0 {
		owner, err := credentials(file.Owner)
		if err != nil {
			return err
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: owner}
	}
	return cmd.Run()
}
