package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

func init() { register(groupCalls, newStatusCommand()) }

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Draw the grid, and say what is wrong with it",
		Long: `Draw a map of the grid, say which cells are down or behind and why, and list the
cells whose loss would cut the grid in two, and the changes that are unfinished. As csv or json, print a row a cell.

The exit status is 3 when a cell is down or behind.`,
		Example: `  narugn status
  narugn status --format json`,
		Args: cobra.NoArgs,
	}
	cmd.RunE = cellFlags(cmd).printing("c").withCell(func(ctx context.Context, s *session, _ []string) error {
		cells, err := readCells(ctx, s)
		if err != nil {
			return err
		}
		rows, _ := s.Query(ctx, `SELECT * FROM narugn._ask('places', NULL)`) // the error comes with the rows
		places, err := pgx.CollectRows(rows, pgx.RowTo[placeStatus])
		if err != nil {
			return err
		}
		if s.format == rowfmt.Table {
			var changes string
			if slices.ContainsFunc(cells, cellStatus.troubled) {
				changes, err = describeUnfinished(ctx, s)
			}
			_, printErr := io.WriteString(s.out, describeGrid(cells, places)+changes)
			err = errors.Join(err, printErr)
		} else {
			err = printCells(ctx, s, places)
		}
		if err == nil && slices.ContainsFunc(cells, cellStatus.troubled) {
			return errPartial
		}
		return err
	})
	return cmd
}

// cellStatus is a row of the cells view.
type cellStatus struct {
	At           grid.Coord `json:"c"`
	Server       string
	State        grid.State
	DBName       string
	LogicVersion int64      `json:"logic_version"`
	LastSeen     *time.Time `json:"last_seen"`
	Problem      string
	Here         bool
}

// placeStatus is a cell or a relay, as a link in the grid.
type placeStatus struct {
	At          grid.Coord
	Relay, Cuts bool
	Linked      []grid.Coord
}

func (c cellStatus) troubled() bool { return c.State != grid.StateUp }

func readCells(ctx context.Context, s *session) ([]cellStatus, error) {
	rows, _ := s.Query(ctx, `
		SELECT to_json(cell) FROM (SELECT *, c = narugn.here() AS here FROM narugn.cells ORDER BY c) AS cell`)
	cells, err := pgx.CollectRows(rows, pgx.RowTo[cellStatus])
	if err != nil {
		return nil, err
	}
	if len(cells) == 0 {
		return nil, withHint(errors.New("this database has no place in a grid yet"), "Give it one with 'narugn configure'.")
	}
	return cells, nil
}

func describeGrid(cells []cellStatus, places []placeStatus) string {
	var (
		states    = map[grid.State]int{}
		servers   = map[string]bool{}
		databases = rowfmt.Databases{}
		logic     int64
		troubles  strings.Builder
	)
	for _, cell := range cells {
		states[cell.State]++
		servers[cell.Server] = true
		databases[cell.At.String()] = cell.DBName
		logic = max(logic, cell.LogicVersion)
		if cell.troubled() {
			fmt.Fprintln(&troubles, rowfmt.Printable(cell.trouble()))
		}
	}
	summary := fmt.Sprintf("%s on %s: %d up", count(len(cells), "cell"), count(len(servers), "server"), states[grid.StateUp])
	for _, state := range []grid.State{grid.StateDown, grid.StateBehind} {
		if states[state] > 0 {
			summary += fmt.Sprintf(", %d %s", states[state], state)
		}
	}
	if logic > 0 {
		summary += fmt.Sprintf(". Logic version %d", logic)
	}
	risk := "No single cell's loss would cut the grid."
	if cuts := cutCells(places); len(cuts) > 0 {
		risk = "Losing one of these would cut the grid: " + rowfmt.Printable(labelCells(databases, cuts))
	}
	return fmt.Sprintf("%s\n%s.\n%s%s\n", drawMap(cells, places), summary, troubles.String(), risk)
}

func (c cellStatus) trouble() string {
	text := fmt.Sprintf("%s %s is %s (on server %s", c.At, c.DBName, c.State, c.Server)
	if c.State == grid.StateDown && c.LastSeen != nil {
		text += ", last seen " + c.LastSeen.Local().Format(time.DateTime)
	}
	return text + "): " + c.Problem
}

// printCells prints the cells view, with the column cuts_grid added.
func printCells(ctx context.Context, s *session, places []placeStatus) error {
	if err := s.readDatabases(ctx); err != nil {
		return err
	}
	return s.print(ctx, `SELECT *, c::text = ANY ($1::text[]) AS cuts_grid FROM narugn.cells ORDER BY c`, cutCells(places))
}

// cutCells lists the cells whose loss would part others that are now connected.
func cutCells(places []placeStatus) []string {
	cuts := []string{}
	for _, place := range slices.SortedFunc(slices.Values(places), func(a, b placeStatus) int { return a.At.Compare(b.At) }) {
		if place.Cuts {
			cuts = append(cuts, place.At.String())
		}
	}
	return cuts
}

// count prints a number with its noun, such as "1 cell" or "9 cells".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
