package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusensor/cmd/internal/config"
)

// duration is a flag that reads like a duration in the settings file.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	parsed, err := config.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("expected a duration above zero, such as 30s or 5m")
	}
	*d = duration(parsed)
	return nil
}

// choice is a flag that takes one of a few words.
type choice struct {
	value *string
	words []string
}

func (c choice) Type() string   { return strings.Join(c.words, "|") }
func (c choice) String() string { return *c.value }

func (c choice) Set(text string) error {
	text = strings.ToLower(text)
	if !slices.Contains(c.words, text) {
		return errors.New("expected one of " + strings.Join(c.words, ", "))
	}
	*c.value = text
	return nil
}

func addChoice(cmd *cobra.Command, value *string, name, usage string, words ...string) {
	cmd.Flags().Var(choice{value, words}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}
