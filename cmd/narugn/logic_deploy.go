package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
	"github.com/narugn/narugn/logic"
)

func newLogicPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan DIR",
		Short: "Try a folder on every cell, and show what it would change",
		Long: `Run the whole load on every cell and roll it back. Prints what would be added,
changed and gone, what would become of State, the jobs that would stop, and the
cells where the load would fail, in which case the exit status is 1.
State is locked while the plan runs, as it is in a deploy.`,
		Example: `  narugn logic plan logic/`,
	}
	load := loadFlags(cmd)
	return onFolder(cmd, func(_ *cobra.Command, script *logic.Script) error { return load("logic_plan", script.Text) })
}

func newLogicDeployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy DIR",
		Short: "Load a folder on every cell, or on none",
		Long: `Load a folder, or one file, as the next version of Logic. A load that would lose
data is refused. An unchanged folder changes nothing, unless a cell's Logic was
edited by hand, which this undoes. With --partial, more than half of the cells are
enough, and the others catch up when they are back.`,
		Example: `  narugn logic deploy logic/`,
	}
	load := loadFlags(cmd)
	return onFolder(cmd, func(_ *cobra.Command, script *logic.Script) error { return load("logic_deploy", script.Text) })
}

func newLogicRollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Load the previous Logic again, as a new version",
		Long: `Load the previous script as a new version; a second rollback undoes the first.
State keeps its rows, so a rollback that would drop a column with values is refused.`,
		Example: `  narugn logic rollback
  narugn logic rollback --to 3`,
		Args: cobra.NoArgs,
	}
	load, to := loadFlags(cmd), cmd.Flags().Int64("to", 0, "the `VERSION` to bring back, in place of the previous one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return load("logic_rollback", pgtype.Int8{Int64: *to, Valid: cmd.Flags().Changed("to")})
	}
	return cmd
}

// loadFlags adds the flags of a load, and returns what calls one of its SQL functions and prints the result.
func loadFlags(cmd *cobra.Command) func(function string, argument any) error {
	cell, partial := cellFlags(cmd).printing("cells"), partialFlag(cmd)
	return func(function string, argument any) error {
		return cell.withCell(func(ctx context.Context, s *session, _ []string) error {
			return s.call(ctx, *partial, func() error {
				rows, _ := s.Query(ctx, `SELECT change, kind, name, cells::text[] FROM narugn.`+function+`($1)`, argument) // CollectRows returns the error
				changes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[logicChange])
				if err != nil {
					return err
				}
				if s.format == rowfmt.Table {
					err = s.sayChanges(changes)
				} else {
					err = s.printChanges(changes)
				}
				return errors.Join(err, s.failureOf(changes))
			})
		})(cmd, nil)
	}
}

// logicChange is a row of logic_plan, logic_deploy or logic_rollback.
type logicChange struct {
	Change, Kind, Name string
	Cells              []string
}

const wouldFail = "would fail"

func (s *session) failureOf(changes []logicChange) error {
	var cells []string
	for _, c := range changes {
		if c.Change == wouldFail {
			cells = append(cells, c.Cells...)
		}
	}
	if cells == nil {
		return nil
	}
	return fmt.Errorf("the load would fail on %s", someCells(s.databases, cells))
}

func (s *session) printChanges(changes []logicChange) error {
	columns := []rowfmt.Column{{Name: "change"}, {Name: "kind"}, {Name: "name"}, {Name: "cells"}}
	if s.addNames {
		columns = append(columns, rowfmt.Column{Name: "db", Type: pgtype.TextArrayOID})
	}
	out := rowfmt.NewWriter(s.out, s.format, columns)
	for _, c := range changes {
		names := make([]pgtype.Text, len(c.Cells))
		for i, cell := range c.Cells {
			names[i].String, names[i].Valid = s.databases[cell]
		}
		array, err := s.TypeMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, names, nil)
		if err != nil {
			return err
		}
		row := [][]byte{[]byte(c.Change), []byte(c.Kind), []byte(c.Name), []byte(strings.Join(c.Cells, " ")), array}
		if err := out.Row(row[:len(columns)]); err != nil {
			return err
		}
	}
	return out.Close()
}

// sayChanges prints a line for each change, with its cells unless it is on all that took the load.
func (s *session) sayChanges(changes []logicChange) error {
	var lines []string
	all := 0
	for _, c := range changes {
		switch {
		case c.Kind == "version":
			all, lines = len(c.Cells), append(lines, headline(c))
		case c.Change == wouldFail:
			lines = append(lines, "Would fail on "+someCells(s.databases, c.Cells)+":")
			for line := range strings.SplitSeq(c.Name, "\n") {
				lines = append(lines, "  "+line)
			}
		case c.Kind == "cell": // the server's warning has named those left out
		case len(c.Cells) < all:
			lines = append(lines, fmt.Sprintf("  %-9s  %s %s, on %s", c.Change, c.Kind, c.Name, someCells(s.databases, c.Cells)))
		default:
			lines = append(lines, fmt.Sprintf("  %-9s  %s %s", c.Change, c.Kind, c.Name))
		}
	}
	for _, line := range lines {
		if err := s.say("%s", line); err != nil {
			return err
		}
	}
	return nil
}

func headline(version logicChange) string {
	cells := count(len(version.Cells), "cell")
	switch version.Change {
	case "unchanged":
		return fmt.Sprintf("Logic is unchanged: version %s on %s.", version.Name, cells)
	case "loaded":
		return fmt.Sprintf("Loaded Logic version %s on %s.", version.Name, cells)
	}
	return fmt.Sprintf("Would load Logic version %s on %s.", version.Name, cells)
}
