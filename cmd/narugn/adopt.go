package main

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
	"github.com/narugn/narugn/internal/postgres/install"
)

func init() { register(groupSetup, newAdoptCommand()) }

func newAdoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt --pg URL --match PATTERN --area X,Y..X,Y",
		Short: "Make a server's existing databases cells",
		Long: `Make cells of the databases whose names match, placed in a rectangle, and list
them. 'narugn serve --pg' then runs them all. Their tables and settings stay as
they are, and 'narugn uninstall' undoes it.

Run it again to adopt databases created since, also while the grid runs. A
restored copy of a cell whose database is gone takes that cell's place.`,
		Example: `  narugn adopt --pg postgres://app@localhost/postgres --match 'tenant_*' --area 1,1..10,10`,
		Args:    cobra.NoArgs,
	}
	var adoption cell.Adoption
	flags := cmd.Flags()
	flags.StringVar(&adoption.URL, "pg", "", "`URL` of the server, as the role that will serve the cells")
	flags.StringVar(&adoption.Match, "match", "", "`PATTERN` of names: * or % is any text, ? is one character")
	area := flags.String("area", "", "`RECTANGLE` to place the cells in; leave room to grow")
	flags.StringVar(&adoption.Server, "server", "", "`NAME` of the server to join or start (default server_X_Y)")
	flags.StringVar(&adoption.Connstr, "connstr", "", "`CONNSTR` by which other machines reach the server (default this host and port)")
	tags := flags.StringArray("tag", nil, "tag each new cell, as `KEY=VALUE`; repeat it for several")
	flags.BoolVar(&adoption.Migrate, "migrate", false, "bring each new or still empty cell to the version that 'narugn migrate' last brought the whole grid to")
	confirmFlag(cmd, &adoption.Confirmed, append(slices.Clone(install.Harms), cell.HarmTakeover))
	fromEnv(cmd, "pg")
	for _, name := range []string{"pg", "match", "area"} {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	var format rowfmt.Format
	formatFlag(cmd, &format)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if adoption.Area, err = grid.ParseArea(*area); err != nil {
			return usagef("--area %q: %w", *area, err)
		}
		if adoption.Tags, err = parseTags(*tags); err != nil {
			return err
		}
		report := newFleetReport(cmd)
		adoption.Watcher = report.watcher()
		cells, notes, err := cell.Adopt(cmd.Context(), adoption)
		if report.erase(); err != nil {
			return err
		}
		warn(cmd, notes)
		out := rowfmt.NewWriter(cmd.OutOrStdout(), format,
			[]rowfmt.Column{{Name: "c"}, {Name: "dbname"}, {Name: "server"}, {Name: "new", Type: pgtype.BoolOID}})
		for _, c := range cells {
			isNew := map[bool]string{true: "t", false: "f"}[c.New]
			if err := out.Row([][]byte{[]byte(c.At.String()), []byte(c.Database), []byte(c.Server), []byte(isNew)}); err != nil {
				return err
			}
		}
		return out.Close()
	}
	return cmd
}

func parseTags(given []string) (map[string]string, error) {
	tags := map[string]string{}
	for _, tag := range given {
		key, value, found := strings.Cut(tag, "=")
		if !found {
			return nil, usagef("--tag %q is not KEY=VALUE", tag)
		}
		if _, repeated := tags[key]; repeated {
			return nil, usagef("--tag names %q twice", key)
		}
		tags[key] = value
	}
	return tags, nil
}
