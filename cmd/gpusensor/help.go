package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"gpusensor/format"
)

const helpWidth = 80

// addGroup lists commands in the help under those who run them.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// runOn finds the line breaks within a paragraph that is not indented.
var runOn = regexp.MustCompile(`(\S)\n(\S)`)

// fitHelp makes the help of all commands fit a plain terminal.
func fitHelp(root *cobra.Command) {
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", fmt.Sprint(".FlagUsagesWrapped ", helpWidth)))
	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		var lines []string
		for line := range strings.SplitSeq(runOn.ReplaceAllString(cmd.Long, "$1 $2"), "\n") {
			lines = append(lines, format.Wrap(line, helpWidth)...)
		}
		cmd.Long = strings.Join(lines, "\n")
		help(cmd, args)
	})
}
