package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/format"
	"gpusensor/format/loadvalue"
)

const clearScreen = "\x1b[H\x1b[2J"

type showFlags struct {
	look
	format, output string
	watch          duration
	noHeader       bool
}

func (a *app) showCommand() *cobra.Command {
	f := showFlags{format: "table"}
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Show this host's GPUs, and what the scheduler is told of them",
		Long: `Show uses the running sensor's snapshot if there is one, and else takes a reading of its own.
It exits 0 even when the driver is down.`,
		Example: "  gpusensor show --watch 2s\n  gpusensor show --format prometheus --output textfiles/gpu.prom",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.show(f) },
	}
	addChoice(cmd, &f.format, "format", "what to print", "table", "sge", "json", "csv", "prometheus")
	cmd.Flags().Var(&f.watch, "watch", "repeat at this interval")
	cmd.Flags().StringVar(&f.output, "output", "", "replace `FILE` with the output, in one step")
	cmd.Flags().BoolVar(&f.noHeader, "no-header", false, "leave out the heading of the table or the CSV")
	f.addFlags(cmd)
	return cmd
}

func (a *app) show(f showFlags) error {
	screen := f.output == "" && isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb"
	for first := true; ; first = false {
		next := time.Now().Add(time.Duration(f.watch))
		page, err := a.page(f.look)
		if err != nil {
			return err
		}
		if screen {
			page.Width = format.Width(os.Stdout)
		}
		var text bytes.Buffer
		appending := !first && !screen && f.output == ""
		switch {
		case screen && f.watch > 0:
			text.WriteString(clearScreen)
		case appending && f.format == "table":
			text.WriteString("\n")
		}
		header := !f.noHeader && (!appending || f.format != "csv")
		if err := render(&text, page, f.format, header, screen && os.Getenv("NO_COLOR") == ""); err != nil {
			return err
		}

		if f.output != "" {
			err = safefs.ReplaceOutput(f.output, text.Bytes())
		} else {
			signal.Ignore(syscall.SIGPIPE)
			if _, err = text.WriteTo(os.Stdout); errors.Is(err, syscall.EPIPE) {
				return nil
			}
		}
		if err != nil || f.watch == 0 {
			return err
		}
		time.Sleep(time.Until(next))
	}
}

func render(w io.Writer, page format.Page, name string, header, color bool) error {
	switch name {
	case "sge":
		_, err := w.Write(loadvalue.Report(page.Snapshot, page.Options))
		return err
	case "json":
		return format.WriteJSON(w, page)
	case "csv":
		return format.WriteCSV(w, page, header)
	case "prometheus":
		return format.WritePrometheus(w, page)
	}
	return format.WriteTable(w, page, color, header)
}
