package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
	"github.com/narugn/narugn/internal/service/migrate"
)

func newMigrateStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [DIR]",
		Short: "List the cells at each version, and those that have failed",
		Long: `Read every cell's ledger. Given a folder, also show which cells have migrations
pending, and which 'migrate up' would refuse. The exit status is 3 unless all cells
have one version, which with a folder must be its last.`,
		Example: `  narugn migrate status
  narugn migrate status migrations/ --format json`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.RunE = addMigrationFlags(cmd).withRequest("", func(ctx context.Context, s *session, request migrate.Request) error {
		var status migrate.Status
		if err := s.ask(ctx, "migrate_status", request, &status); err != nil {
			return err
		}
		if err := printMigrated(s, status.Cells); err != nil {
			return err
		}
		for _, p := range status.Rollouts {
			text := fmt.Sprintf("the rollout to version %s has %d of %s left", p.Goal, p.Owed, count(p.Total, "cell"))
			if p.WaitingFor != "" {
				text += ", and waits for " + p.WaitingFor
			}
			printMessage(s.stderr, "notice", text, "", "")
		}
		if slices.ContainsFunc(status.Cells, func(c migrate.Cell) bool { return c.Outcome != migrate.OK || c.Version != status.Cells[0].Version }) {
			return errPartial
		}
		return nil
	})
	return cmd
}

func cellLabel(c migrate.Cell) string { return c.At.String() + " " + c.Database }

// printMigrated prints a row for each cell or, as a table, for each group of cells that stand alike.
func printMigrated(s *session, cells []migrate.Cell) error {
	if s.format == rowfmt.Table {
		return printMigratedGroups(s, cells)
	}
	out := rowfmt.NewWriter(s.out, s.format, []rowfmt.Column{
		{Name: "c"}, {Name: "db"}, {Name: "version"}, {Name: "state"}, {Name: "file"}, {Name: "line", Type: pgtype.Int4OID}, {Name: "sqlstate"}, {Name: "error"},
	})
	for _, c := range cells {
		var p migrate.Problem
		if c.Problem != nil {
			p = *c.Problem
		}
		if err := out.Row(nullable(c.At.String(), c.Database, c.Version, string(c.Outcome), p.File, lineText(p.Line), p.Code, p.Message)); err != nil {
			return err
		}
	}
	return out.Close()
}

func printMigratedGroups(s *session, cells []migrate.Cell) error {
	type standing struct{ version, state, problem string }
	var order []standing
	groups := map[standing][]string{}
	for _, c := range cells {
		key := standing{version: c.Version, state: string(c.Outcome)}
		if c.Problem != nil {
			key.problem = c.Problem.Error()
		}
		if groups[key] == nil {
			order = append(order, key)
		}
		groups[key] = append(groups[key], cellLabel(c))
	}
	slices.SortStableFunc(order, func(a, b standing) int { return len(groups[b]) - len(groups[a]) })
	columns := []rowfmt.Column{{Name: "version"}, {Name: "state"}, {Name: "cells", Type: pgtype.Int4OID}, {Name: "which"}, {Name: "problem"}}
	if !slices.ContainsFunc(order, func(key standing) bool { return key.problem != "" }) {
		columns = columns[:len(columns)-1]
	}
	out := rowfmt.NewWriter(s.out, s.format, columns)
	for _, key := range order {
		if err := out.Row(nullable(key.version, key.state, strconv.Itoa(len(groups[key])), fewOf(groups[key]), key.problem)[:len(columns)]); err != nil {
			return err
		}
	}
	return out.Close()
}

// fewOf lists some names for a column of a table.
func fewOf(names []string) string {
	const most = 4
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

// nullable makes a row in which an empty text is NULL.
func nullable(values ...string) [][]byte {
	row := make([][]byte, len(values))
	for i, value := range values {
		if value != "" {
			row[i] = []byte(value)
		}
	}
	return row
}

func lineText(line int) string {
	if line == 0 {
		return ""
	}
	return strconv.Itoa(line)
}

// reportRollout prints where a rollout has left its cells, and returns its first failure.
func reportRollout(s *session, p migrate.Progress) error {
	if err := printMigrated(s, p.Cells); err != nil {
		return err
	}
	where := func(outcomes ...migrate.Outcome) []migrate.Cell {
		return slices.DeleteFunc(slices.Clone(p.Cells), func(c migrate.Cell) bool { return !slices.Contains(outcomes, c.Outcome) })
	}
	if others := slices.DeleteFunc(where(migrate.OK), func(c migrate.Cell) bool { return c.Version == p.Goal }); p.Kind == migrate.Baseline && len(others) > 0 {
		printMessage(s.stderr, "notice", fmt.Sprintf("baseline left %s alone, whose ledger has another version than %s", count(len(others), "cell"), p.Goal), "", "")
	}
	if failed := where(migrate.Failed); len(failed) > 0 {
		first := failed[0].Problem
		fault := grid.Faultf(first.Code, "cell %s: %v", cellLabel(failed[0]), first)
		if fault.Detail, fault.Hint = first.Detail, first.Hint; len(failed) > 1 {
			fault.Detail = strings.TrimSpace(fmt.Sprintf("%s\nIn all, %d cells have failed.", first.Detail, len(failed)))
		}
		if !first.Refused {
			fault.Hint = strings.TrimSpace(first.Hint + " Once that is mended, the same command goes on from there.")
		}
		return fault
	}
	switch left := len(p.Cells) - len(where(migrate.OK, migrate.Removed)); {
	case left == 0:
		return nil
	case p.Owed > 0:
		printMessage(s.stderr, "warning", fmt.Sprintf("the rollout has %s left, and goes on when those that are down are back", count(p.Owed, "cell")), "",
			"'narugn migrate status' shows how far it is, and 'narugn migrate stop' stops it.")
	default:
		printMessage(s.stderr, "warning", count(left, "cell")+" did not reach the version", "", "Run the command again when the cause is gone.")
	}
	return errPartial
}
