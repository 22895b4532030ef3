package main

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The headings under which help lists commands.
const (
	groupLocal = "local"
	groupCalls = "calls"
	groupWork  = "work"
	groupSetup = "setup"
)

// runFunc is the body of a command.
type runFunc = func(cmd *cobra.Command, args []string) error

var commands []*cobra.Command

// register adds a top-level command. Call it from the init of the command's file.
func register(group string, cmd *cobra.Command) {
	cmd.GroupID = group
	commands = append(commands, cmd)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "narugn",
		Short: "A grid of PostgreSQL databases with no coordinator",
		Long: `Narugn joins PostgreSQL databases into a grid with no coordinator. Any cell can
ask every cell, and an answer is complete or says what is missing.

Commands find a cell by --db, then NARUGN_DB, then the local grid in --dir, then
libpq's PG* variables. Exit status: 0 complete, 1 failed, 2 wrong usage, 3 partial.`,
		Example: `  narugn up
  narugn run ping
  narugn query 'SELECT count(*) FROM pg_stat_user_tables'`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return applyEnvironment(cmd.Flags())
		},
	}
	root.AddGroup(
		&cobra.Group{ID: groupLocal, Title: "A grid on this machine:"},
		&cobra.Group{ID: groupCalls, Title: "Calls:"},
		&cobra.Group{ID: groupWork, Title: "Migrations, Logic and jobs:"},
		&cobra.Group{ID: groupSetup, Title: "Running and setting up cells:"},
	)
	root.SetFlagErrorFunc(explainDash)
	root.AddCommand(commands...)
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		classifyErrors(cmd)
	}
	return root
}

// classifyErrors marks what a command's own code returns as a failure, which
// leaves everything that cobra rejects beforehand as wrong usage.
func classifyErrors(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		classifyErrors(sub)
	}
	run := cmd.RunE
	if run == nil && cmd.HasSubCommands() {
		// Without this, cobra answers a misspelt subcommand with help and status 0.
		cmd.Args = cobra.NoArgs
		run = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if run == nil {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); err != nil {
			return runError{err}
		}
		return nil
	}
}

// notAFlag matches a negative number, or SQL that starts with a comment.
var notAFlag = regexp.MustCompile(`^(-\d|--[\s-])`)

func explainDash(_ *cobra.Command, err error) error {
	var argument string
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if argument = "-" + unknown.GetSpecifiedShortnames(); argument == "-" {
			argument = "--" + unknown.GetSpecifiedName()
		}
	}
	if invalid, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		argument = invalid.GetSpecifiedFlag()
	}
	if notAFlag.MatchString(argument) {
		return fmt.Errorf("%w; put -- before an argument that starts with a dash", err)
	}
	return err
}
