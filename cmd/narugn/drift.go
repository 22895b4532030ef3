package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
	"github.com/narugn/narugn/internal/service/drift"
)

func init() { register(groupWork, newDriftCommand()) }

func newDriftCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drift",
		Short: "Group the cells by schema, and show how the groups differ",
		Long: `Compare the cells' tables, columns, types, defaults, indexes, constraints, views,
functions, triggers, policies, grants and extensions, and show how each group of cells
differs from the largest. The exit status is 3 if any does. The order of columns,
owners, comments and PostgreSQL's version make no difference.`,
		Example: `  narugn drift
  narugn drift --on region=eu --like acme`,
		Args: cobra.NoArgs,
	}
	cell, target, partial := cellFlags(cmd).printing("").limited(), targetFlag(cmd), partialFlag(cmd)
	like := cmd.Flags().String("like", "", "compare with this `CELL`, given by its place or its database, and not with the largest group")
	cmd.RunE = cell.withCell(func(ctx context.Context, s *session, _ []string) error {
		args := map[string]*string{"target": target.SQL()}
		if cmd.Flags().Changed("like") {
			args["like"] = new(targetOfCell(*like))
		}
		if err := s.loadDatabases(ctx); err != nil {
			return err
		}
		var groups []drift.Group
		err := s.call(ctx, *partial, func() error {
			if err := s.ask(ctx, "drift", args, &groups); err != nil {
				return err
			}
			if s.format == rowfmt.Table {
				return sayDrift(s, groups)
			}
			return printDrift(s, groups)
		})
		if err == nil && len(groups) > 1 {
			return errPartial
		}
		return err
	})
	return cmd
}

// targetOfCell reads a place, a target, or else the name of a database.
func targetOfCell(text string) string {
	if _, err := grid.ParseCoord(text); err == nil || strings.Contains(text, "=") {
		return text
	}
	return `db="` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

// printDrift prints a row for each difference, and one for the group that the others are compared with.
func printDrift(s *session, groups []drift.Group) error {
	out := rowfmt.NewWriter(s.out, s.format, []rowfmt.Column{
		{Name: "group", Type: pgtype.Int4OID}, {Name: "change"}, {Name: "kind"}, {Name: "name"}, {Name: "has"}, {Name: "expected"}, {Name: "cells"}, {Name: "db"},
	})
	for i, g := range groups {
		if len(g.Differences) == 0 {
			g.Differences = []drift.Difference{{}}
		}
		names := placesOf(g.Cells)
		for i, place := range names {
			names[i] = s.databases[place]
		}
		for _, d := range g.Differences {
			row := nullable(strconv.Itoa(i+1), string(d.Change), string(d.Kind), d.Name, d.Has, d.Expected, s.cellsColumn(g.Cells), strings.Join(names, " "))
			if err := out.Row(row); err != nil {
				return err
			}
		}
	}
	return out.Close()
}

func sayDrift(s *session, groups []drift.Group) error {
	var lines []string
	for i, g := range groups {
		cells := count(len(g.Cells), "cell")
		switch {
		case len(groups) == 1:
			lines = append(lines, "No drift: one schema on "+cells+".")
		case i == 0:
			lines = append(lines, fmt.Sprintf("Compared with the schema of %s: %s", cells, s.cellsColumn(g.Cells)))
		default:
			lines = append(lines, "", fmt.Sprintf("Drift on %s: %s", cells, someCells(s.databases, placesOf(g.Cells))))
		}
		for _, d := range g.Differences {
			line := fmt.Sprintf("  %-7s  %s %s", d.Change, d.Kind, d.Name)
			if d.Change == drift.Differs {
				has, expected := contrast(d.Has, d.Expected)
				lines = append(lines, line, "           has:      "+has, "           expected: "+expected)
			} else if definition, _ := contrast(cmp.Or(d.Has, d.Expected), ""); definition != "" && definition != string(d.Kind) {
				lines = append(lines, line+": "+definition)
			} else {
				lines = append(lines, line)
			}
		}
	}
	for _, line := range lines {
		if err := s.say("%s", line); err != nil {
			return err
		}
	}
	return nil
}

// contrast puts each of two definitions on one line. Of long ones it keeps the part where they begin to differ.
func contrast(a, b string) (string, string) {
	const width, lead = 120, 40
	x, y := []rune(strings.Join(strings.Fields(a), " ")), []rune(strings.Join(strings.Fields(b), " "))
	same := 0
	for same < min(len(x), len(y)) && x[same] == y[same] {
		same++
	}
	cut := func(text []rune) (line string) {
		if max(len(x), len(y)) > width && same > lead {
			line, text = "...", text[same-lead:]
		}
		if len(text) > width {
			return line + string(text[:width]) + "..."
		}
		return line + string(text)
	}
	return cut(x), cut(y)
}
