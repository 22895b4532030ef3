package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

func init() { register(groupSetup, newUninstallCommand()) }

func newUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall [--pg URL --match PATTERN]",
		Short: "Take a cell out of the grid, and Narugn out of its database",
		Long: `Take the cell out of the grid and drop what Narugn created in its database. Its
process, if it runs, lets the database go. With --pg and --match, do so for each
database whose name matches; a refusal for one changes none.

Refused if your own objects depend on Narugn, if the grid would be cut in two, or
if State or jobs hold rows and --drop-data is not given.`,
		Example: `  narugn uninstall --db postgres://app@localhost/tenant_7
  narugn uninstall --pg postgres://app@localhost/postgres --match 'tenant_*'`,
		Args: cobra.NoArgs,
	}
	where := cellFlags(cmd)
	var removal cell.Removal
	flags := cmd.Flags()
	// Not from the environment, where NARUGN_PG is set for serve.
	flags.StringVar(&removal.URL, "pg", "", "`URL` of the server whose databases --match chooses from")
	flags.StringVar(&removal.Match, "match", "", "`PATTERN` of names: * or % is any text, ? is one character")
	flags.BoolVar(&removal.DropData, "drop-data", false, "also drop State and jobs that hold rows")
	cmd.MarkFlagsRequiredTogether("pg", "match")
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error {
		if !flags.Changed("pg") && !flags.Changed("match") {
			return applyEnvironment(flags)
		}
		if flags.Changed("db") || flags.Changed("dir") || removal.URL == "" || removal.Match == "" {
			return usagef("give --pg URL together with --match PATTERN, and neither with --db or --dir")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if removal.Match == "" {
			if removal.URL, err = where.url(); err != nil {
				return err
			}
		}
		report := newFleetReport(cmd)
		removal.Watcher = report.watcher()
		databases, notes, err := cell.UninstallFleet(cmd.Context(), removal)
		report.erase()
		warn(cmd, notes)
		for _, name := range databases {
			line := "Uninstalled."
			if removal.Match != "" {
				line = fmt.Sprintf("Uninstalled %s.", rowfmt.Printable(name))
			}
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), line); err != nil {
				return err
			}
		}
		return err
	}
	return cmd
}
