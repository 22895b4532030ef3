package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
	"github.com/narugn/narugn/internal/service/migrate"
)

func newMigratePlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan DIR",
		Short: "Try what is pending on every cell, and roll it back",
		Long: `Run each cell's pending migrations in one transaction, and roll that back. Prints the
locks that they take, their notices, the statements that cannot be tried, and the cells
where they would fail, in which case the exit status is 1. A plan takes as long as the
migrations do, and holds their locks until its end.`,
		Example: `  narugn migrate plan migrations/ --on db=staging`,
	}
	cmd.Flags().String("to", "", "stop at this `VERSION`")
	flags, partial := addMigrationFlags(cmd), partialFlag(cmd)
	flags.cell.limited()
	cmd.RunE = flags.withRequest("to", func(ctx context.Context, s *session, request migrate.Request) error {
		if err := s.loadDatabases(ctx); err != nil {
			return err
		}
		return s.call(ctx, *partial, func() error {
			var lines []migrate.PlanLine
			if err := s.ask(ctx, "migrate_plan", request, &lines); err != nil {
				return err
			}
			if err := printPlan(s, lines); err != nil {
				return err
			}
			if i := slices.IndexFunc(lines, func(line migrate.PlanLine) bool { return line.What == migrate.Fails }); i >= 0 {
				problem := &migrate.Problem{File: lines[i].File, Line: lines[i].Line, Message: lines[i].Text}
				return withHint(fmt.Errorf("it would fail on %s: %w", someCells(s.databases, placesOf(lines[i].Cells)), problem), lines[i].Hint)
			}
			return nil
		})
	})
	return cmd
}

func placesOf(cells []grid.Coord) []string {
	places := make([]string, len(cells))
	for i, at := range cells {
		places[i] = at.String()
	}
	return places
}

// cellsColumn lists cells: in a table a few with their databases, and otherwise all their places.
func (s *session) cellsColumn(cells []grid.Coord) string {
	places := placesOf(cells)
	if s.format != rowfmt.Table {
		return strings.Join(places, " ")
	}
	for i, place := range places {
		places[i] = s.databases.Label(place)
	}
	return fewOf(places)
}

func printPlan(s *session, lines []migrate.PlanLine) error {
	if s.format == rowfmt.Table && len(lines) == 0 {
		return s.say("No migration is pending.")
	}
	columns := []rowfmt.Column{{Name: "file"}, {Name: "line", Type: pgtype.Int4OID}, {Name: "finding"}, {Name: "detail"}, {Name: "cells"}}
	out := rowfmt.NewWriter(s.out, s.format, columns)
	for _, line := range lines {
		if err := out.Row(nullable(line.File, lineText(line.Line), string(line.What), line.Text, s.cellsColumn(line.Cells))); err != nil {
			return err
		}
	}
	return out.Close()
}
