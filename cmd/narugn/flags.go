package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

const envAnnotation = "narugn_env"

// fromEnv lets NARUGN_SOME_FLAG stand in for each named --some-flag. Flags opt
// in, so that a forgotten variable cannot delete data or narrow a call.
func fromEnv(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		variable := "NARUGN_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		cmd.Flag(name).Usage += " [$" + variable + "]"
		cobra.CheckErr(cmd.Flags().SetAnnotation(name, envAnnotation, []string{variable}))
	}
}

// applyEnvironment fills the flags that were not given. A flag that can be
// repeated takes one value a line.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := flag.Annotations[envAnnotation]
		if flag.Changed || len(variable) == 0 {
			return
		}
		for line := range strings.Lines(os.Getenv(variable[0])) {
			if value := strings.TrimSpace(line); value != "" && err == nil {
				if err = flags.Set(flag.Name, value); err != nil {
					err = fmt.Errorf("%s: %w", variable[0], err)
				}
			}
		}
	})
	return err
}

// dirFlag adds --dir, the folder of a local grid.
func dirFlag(cmd *cobra.Command) *string {
	dir := cmd.Flags().String("dir", ".narugn", "`FOLDER` of the local grid")
	fromEnv(cmd, "dir")
	cobra.CheckErr(cmd.MarkFlagDirname("dir"))
	return dir
}

// formatFlag adds --format.
func formatFlag(cmd *cobra.Command, format *rowfmt.Format) {
	*format = rowfmt.Table
	cmd.Flags().Var(format, "format", "print rows as a table, csv or json")
	fromEnv(cmd, "format")
	completeFlag(cmd, "format", string(rowfmt.Table), string(rowfmt.CSV), string(rowfmt.JSON))
}

// partialFlag adds --partial.
func partialFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("partial", false, "go on without cells that do not answer, name them, and exit with status 3")
}

// targetValue is the value of --on.
type targetValue struct{ text *string }

// targetFlag adds --on.
func targetFlag(cmd *cobra.Command) *targetValue {
	var target targetValue
	cmd.Flags().Var(&target, "on", "only these cells: 2,3 or '2,3;4,1', 1,1..3,2, server=NAME, db=NAME, TAG=VALUE, db=a,b or 'db=eu_*'; != negates")
	return &target
}

// SQL gives the target as a parameter: NULL stands for narugn.target, or else every cell.
func (t *targetValue) SQL() *string { return t.text }

func (*targetValue) Type() string { return "TARGET" }

func (t *targetValue) String() string {
	if t.text == nil {
		return ""
	}
	return *t.text
}

// Set adds terms. It refuses none at all, so that an unset shell variable does
// not widen a call to the whole grid.
func (t *targetValue) Set(terms string) error {
	if strings.TrimSpace(terms) == "" {
		return usagef("the target is empty; leave out --on to call every cell")
	}
	t.text = new(strings.TrimSpace(t.String() + " " + terms))
	return nil
}

// completeFlag offers a flag's possible values to the shell.
func completeFlag(cmd *cobra.Command, name string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}
