package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/service/migrate"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

func init() { register(groupWork, newMigrateCommand()) }

func newMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Bring every cell's schema to a version, from a folder of migrations",
		Long: `The folder is that of golang-migrate, goose or dbmate, or holds plain numbered .sql
files. Each cell commits a migration together with its entry in the tool's own ledger,
so the tool and Narugn can take turns.`,
	}
	cmd.AddCommand(newMigrateUpCommand(), newMigratePlanCommand(), newMigrateStatusCommand(),
		newMigrateDownCommand(), newMigrateBaselineCommand(), newMigrateStopCommand())
	return cmd
}

// migrationFlags are those of a command that takes a folder.
type migrationFlags struct {
	cell   *locator
	target *targetValue
	ledger *string
}

func addMigrationFlags(cmd *cobra.Command) migrationFlags {
	if cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs); cmd.Args == nil {
		cmd.Args = cobra.ExactArgs(1)
	}
	return migrationFlags{
		cell: cellFlags(cmd).printing(""), target: targetFlag(cmd),
		ledger: cmd.Flags().String("ledger", "", "the ledger's `TABLE`, or SCHEMA.TABLE, if it is not the tool's usual one"),
	}
}

// withRequest makes a RunE that checks the folder, if one is given, before any cell is asked.
// The goal is the version in a flag, or else the folder's last.
func (f migrationFlags) withRequest(goalFlag string, run func(context.Context, *session, migrate.Request) error) runFunc {
	return func(cmd *cobra.Command, args []string) (err error) {
		request := migrate.Request{Target: f.target.SQL()}
		if len(args) > 0 {
			if request.Folder, err = readMigrations(cmd, args[0]); err != nil {
				return err
			}
			if request.Goal = request.Folder.Last(); *f.ledger != "" {
				request.Folder.Ledger = *f.ledger
			}
		} else if *f.ledger != "" {
			return usagef("--ledger goes with a folder")
		}
		if cmd.Flags().Changed(goalFlag) {
			if request.Goal, err = request.Folder.Goal(cmd.Flag(goalFlag).Value.String()); err != nil {
				return err
			}
			// For any other folder, 0 means none.
			if first := request.Folder.Migrations[0]; request.Goal == 0 {
				warn(cmd, []string{fmt.Sprintf("version 0 is that of %s; for no version, give --%s none", first.Up.File, goalFlag)})
			}
		}
		return f.cell.withCell(func(ctx context.Context, s *session, _ []string) error { return run(ctx, s, request) })(cmd, nil)
	}
}

func readMigrations(cmd *cobra.Command, path string) (*folder.Folder, error) {
	if path == "" {
		return nil, usagef("the folder's name is empty")
	}
	f, notes, err := folder.Read(os.DirFS(path), os.LookupEnv)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == "." {
		return nil, withHint(fmt.Errorf("read the migrations in %s: %w", path, failure.Err), "Give the folder that holds the .sql files.")
	}
	warn(cmd, notes)
	return f, err
}

// ask makes a request of the cell's process, whose answer is one row of JSON.
func (s *session) ask(ctx context.Context, op string, args, answer any) error {
	encoded, err := json.Marshal(args)
	if err != nil {
		return err
	}
	var row []byte
	if err := s.QueryRow(ctx, `SELECT narugn._ask($1, $2::text::json)::text`, op, string(encoded)).Scan(&row); err != nil {
		return err
	}
	return json.Unmarshal(row, answer)
}
