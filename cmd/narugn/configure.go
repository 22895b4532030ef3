package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

func init() { register(groupSetup, newConfigureCommand()) }

type configureFlags struct {
	at, like                  coordValue
	server, fullName, polygon string
	connstr, localConnstr     string
}

func newConfigureCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "configure --at X,Y [--server NAME --polygon POLYGON | --like X,Y]",
		Short: "Give a served database its place in a grid",
		Long: `Make a database that 'narugn serve' runs a cell at X,Y.

With --polygon it is the first cell of a server that owns that region. With --like
it joins the server of an existing cell. With neither it is a server of one cell.
'narugn connect' then joins servers into one grid.`,
		Example: `  narugn configure --at 1,1
  narugn configure --at 1,1 --server east --polygon 1,1..4,4
  narugn configure --at 1,2 --like 1,1 --db postgres://app@localhost/second`,
		Args: cobra.NoArgs,
	}
	var f configureFlags
	flags := cmd.Flags()
	flags.Var(&f.at, "at", "the cell's place")
	flags.Var(&f.like, "like", "join the server of this cell, which is on the same PostgreSQL server")
	flags.StringVar(&f.server, "server", "", "short `NAME` of the server, for targets (default cell_X_Y)")
	flags.StringVar(&f.fullName, "full-name", "", "descriptive `NAME` of the server")
	flags.StringVar(&f.polygon, "polygon", "", "the server's `REGION`: 1,1..4,4 or '((0,0),(0,5),(5,5),(5,0))'")
	flags.StringVar(&f.connstr, "connstr", "", "`CONNSTR` by which other machines reach the server (default this host and port)")
	flags.StringVar(&f.localConnstr, "local-connstr", "", "`CONNSTR` by which the server's cells find each other")
	cobra.CheckErr(cmd.MarkFlagRequired("at"))
	for _, flag := range []string{"server", "full-name", "polygon", "connstr"} {
		cmd.MarkFlagsMutuallyExclusive("like", flag)
	}
	cmd.RunE = cellFlags(cmd).withCell(func(ctx context.Context, s *session, _ []string) error {
		s.awaitProcess(ctx)
		if err := f.configure(ctx, s); err != nil {
			return err
		}
		return s.say("Configured cell %s.", f.at.coord)
	})
	return cmd
}

func (f *configureFlags) configure(ctx context.Context, s *session) error {
	at := *f.at.coord
	if f.like.coord != nil {
		_, err := s.Exec(ctx, `SELECT narugn.configure_cell($1::narugn.cds, $2::text, $3::narugn.cds)`,
			f.like.String(), f.localConnstr, at.String())
		return err
	}
	polygon := cmp.Or(f.polygon, grid.Area{Min: at, Max: at}.Polygon())
	if strings.Contains(polygon, "..") {
		area, err := grid.ParseArea(polygon)
		if err != nil {
			return usagef("--polygon: %w", err)
		}
		polygon = area.Polygon()
	}
	name := cmp.Or(f.server, fmt.Sprintf("cell_%d_%d", at.X, at.Y))
	_, err := s.Exec(ctx, `SELECT narugn.configure_cell($1, $2, $3::polygon, $4, $5, $6::narugn.cds)`,
		name, cmp.Or(f.fullName, name), polygon, cmp.Or(f.connstr, dsn.Server(s.Config())), f.localConnstr, at.String())
	return err
}

// coordValue is a flag that names a place.
type coordValue struct{ coord *grid.Coord }

func (*coordValue) Type() string { return "X,Y" }

func (v *coordValue) String() string {
	if v.coord == nil {
		return ""
	}
	return v.coord.String()
}

func (v *coordValue) Set(text string) error {
	coord, err := grid.ParseCoord(text)
	v.coord = &coord
	return err
}
