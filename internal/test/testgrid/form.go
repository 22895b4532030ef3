package testgrid

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/membership"
)

// CreateCellDatabase makes a database with the name and settings that `narugn up` gives, and nothing in it.
func (s *Server) CreateCellDatabase(t testing.TB, at grid.Coord) *Database {
	t.Helper()
	db := s.CreateDatabase(t, fmt.Sprintf("narugn_cell_%d_%d", at.X, at.Y), "STRATEGY file_copy")
	db.Exec(t, fmt.Sprintf(`ALTER DATABASE %[1]q SET search_path = "$user", public, narugn_logic, narugn;
		ALTER DATABASE %[1]q SET client_connection_check_interval = '500ms'`, db.Name))
	return db
}

// form makes the databases the cells of one grid, and starts their processes.
// Its server is "main", and that of a cell with its own is named after the place, as in "own_2_3".
func (g *Grid) form(t testing.TB) {
	t.Helper()
	describe := func(c *Cell, name, polygon string) *wire.Server {
		connstr := dsn.Server(c.Config(t))
		server, err := membership.NewServer(name, name, polygon, connstr, connstr)
		require.NoError(t, err)
		return server
	}
	var (
		main    *wire.Server
		members []*wire.Record
	)
	for _, c := range g.Cells {
		server := main
		switch x, y := float64(c.At.X), float64(c.At.Y); {
		case c.Server != g.Postgres:
			server = describe(c, fmt.Sprintf("own_%d_%d", c.At.X, c.At.Y), polygon(x-.2, y-.2, x-.2, y+.2, x+.2, y+.2, x+.2, y-.2))
		case main == nil:
			main = describe(c, "main", g.mainPolygon())
			server = main
		}
		record := membership.NewCell(server, c.At, c.Name)
		record.Address = c.LinkAddr
		members = append(members, record)
	}
	require.NoError(t, grid.MapOf(members).Check())
	for i, c := range g.Cells {
		ctx := patient(t)
		conn, err := install.Connect(ctx, c.Config(t))
		require.NoError(t, err)
		require.NoError(t, install.CoreAnd(ctx, conn, install.Options{}, func(tx pgx.Tx) error { return membership.Place(ctx, tx, members[i], members) }))
		require.NoError(t, conn.Close(ctx))
	}
	for _, c := range g.Cells {
		c.Start(t)
	}
}

// mainPolygon holds the grid's rectangle, less the cells on other servers. With
// such cells it is a comb: a tooth for each row, and a dent for each of them.
func (g *Grid) mainPolygon() string {
	area := grid.Area{Min: g.Cells[0].At, Max: g.Cells[0].At}
	var others []grid.Coord
	for _, c := range g.Cells {
		area.Min = grid.Coord{X: min(area.Min.X, c.At.X), Y: min(area.Min.Y, c.At.Y)}
		area.Max = grid.Coord{X: max(area.Max.X, c.At.X), Y: max(area.Max.Y, c.At.Y)}
		if c.Server != g.Postgres {
			others = append(others, c.At)
		}
	}
	if len(others) == 0 {
		return area.Polygon()
	}
	slices.SortFunc(others, grid.Coord.Compare)
	left, right := float64(area.Min.X)-.4, float64(area.Max.X)+.4
	corners := []float64{left - .1, float64(area.Min.Y) - .4}
	for y := float64(area.Min.Y); y <= float64(area.Max.Y); y++ {
		corners = append(corners, left, y-.4)
		for _, at := range others {
			if x := float64(at.X); float64(at.Y) == y {
				corners = append(corners, x-.3, y-.4, x-.3, y+.3, x+.3, y+.3, x+.3, y-.4)
			}
		}
		corners = append(corners, right, y-.4, right, y+.4, left, y+.4)
	}
	return polygon(append(corners, left-.1, float64(area.Max.Y)+.4)...)
}

// polygon writes corners, each an x and a y, in PostgreSQL's syntax.
func polygon(corners ...float64) string {
	var points []string
	for point := range slices.Chunk(corners, 2) {
		points = append(points, fmt.Sprintf("(%.1f,%.1f)", point[0], point[1]))
	}
	return "(" + strings.Join(points, ",") + ")"
}
