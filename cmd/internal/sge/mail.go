package sge

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	mailTime       = 30 * time.Second
	mostRecipients = 5
)

// ErrSlowMailer is that of one that has been stopped.
var ErrSlowMailer = fmt.Errorf("it did not end within %s", mailTime)

// address admits nothing that a mailer would take for an option, a file or a command.
var address = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+'-]{0,63}(@[A-Za-z0-9][A-Za-z0-9.-]{0,254})?$`)

// Recipients returns where Grid Engine sends a job's mail, from the output of qstat -j ID -xml, or else the owner.
func Recipients(details, owner string) (to []string) {
	var list struct {
		All []struct {
			User string `xml:"MR_user"`
			Host string `xml:"MR_host"`
		} `xml:",any"`
	}
	_ = element(details, "JB_mail_list").Decode(&list) // the owner's own name will do
	for _, r := range list.All {
		if text := strings.TrimSuffix(r.User+"@"+r.Host, "@"); address.MatchString(text) && len(to) < mostRecipients {
			to = append(to, text)
		}
	}
	if len(to) == 0 {
		return []string{owner}
	}
	return to
}

// Mail sends a message as execd does, through the global mailer. It fails unless that has taken it for one of the recipients.
func (c *Cell) Mail(to []string, subject, text string) (err error) {
	out, err := c.Run("qconf", "-sconf", "global")
	if err != nil {
		return err
	}
	mailer := ParseObject(out).Get("mailer")
	if name := filepath.Base(mailer); !filepath.IsAbs(mailer) || name == "true" || name == "false" {
		return fmt.Errorf("the cell's mailer, %q, sends no mail (qconf -mconf sets it)", mailer)
	}
	if err := c.Trust().Check(mailer); err != nil {
		return fmt.Errorf("the cell's mailer is not run: %w", err)
	}
	taken := false
	for _, recipient := range to {
		if failure := send(mailer, recipient, subject, text); failure != nil {
			err = failure
		} else {
			taken = true
		}
		if errors.Is(err, ErrSlowMailer) {
			break
		}
	}
	if taken {
		return nil
	}
	return err
}

func send(mailer, to, subject, text string) error {
	if !address.MatchString(to) {
		return fmt.Errorf("%q is no address", to)
	}
	ctx, cancel := context.WithTimeout(context.Background(), mailTime)
	defer cancel()
	said := output{room: errorLimit, full: func() {}}
	cmd := exec.CommandContext(ctx, mailer, "-s", subject, to)
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = "/", strings.NewReader(text), &said, time.Second
	// One that leaves a child behind to deliver has succeeded all the same.
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Success() {
		if ctx.Err() != nil {
			err = ErrSlowMailer
		}
		return fmt.Errorf("the cell's mailer %s: %w %s", mailer, err, strings.TrimSpace(said.String()))
	}
	return nil
}
