package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/local/localgrid"
	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

func init() { register(groupLocal, newPsqlCommand()) }

func newPsqlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "psql [X,Y] [PSQL OPTION ...]",
		Short: "Open psql on a cell",
		Long: `Open psql on the local grid's cell at X,Y, or else on the cell that --db names, or
else on the first local cell that is running. Options other than those below go to
psql, as does everything after --. The exit status is psql's.`,
		Example: `  narugn psql
  narugn psql 2,3 -c "SELECT * FROM execute_sync('ping')"
  narugn psql --grid`,
		// psql's options are not known here, so parseOwnFlags picks out this command's.
		DisableFlagParsing: true,
	}
	where := cellFlags(cmd)
	viaGridPort := cmd.Flags().Bool("grid", false, "connect to the local grid's port, where each statement runs on every cell")
	cmd.Flags().Bool("help", false, "help for psql") // Without a shorthand, since -h is psql's.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		inherited := *where.db
		args, err := parseOwnFlags(cmd, args)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("help") {
			return cmd.Help()
		}
		switch local := *viaGridPort || namesCell(args); {
		case local && *where.db != inherited:
			return usagef("X,Y and --grid are for the local grid, and do not go with --db")
		case !local && cmd.Flags().Changed("db"):
			url, err := where.url()
			if err != nil {
				return err
			}
			return becomePsql(cmd.Context(), url, args, progressTo(cmd))
		}
		cell, args, err := chooseCell(*where.dir, args)
		if err != nil {
			return err
		}
		if *viaGridPort {
			return becomePsql(cmd.Context(), cell.GridURL, args, progressTo(cmd))
		}
		return becomePsql(cmd.Context(), cell.URL, args, progressTo(cmd))
	}
	return cmd
}

// parseOwnFlags parses the long flags that the command has, and returns the other arguments.
func parseOwnFlags(cmd *cobra.Command, args []string) ([]string, error) {
	var own, rest []string
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			rest = append(rest, args[i+1:]...)
			break
		}
		name, isLong := strings.CutPrefix(args[i], "--")
		name, _, hasValue := strings.Cut(name, "=")
		flag := cmd.Flags().Lookup(name)
		if !isLong || flag == nil {
			rest = append(rest, args[i])
			continue
		}
		own = append(own, args[i])
		if !hasValue && flag.NoOptDefVal == "" && i+1 < len(args) {
			i++
			own = append(own, args[i])
		}
	}
	if err := cmd.Flags().Parse(own); err != nil {
		return nil, usagef("%v", err)
	}
	return rest, nil
}

func namesCell(args []string) bool { return len(args) > 0 && !strings.HasPrefix(args[0], "-") }

// chooseCell takes the cell's coordinates off the front of the arguments, if they are there.
func chooseCell(dir string, args []string) (localgrid.Cell, []string, error) {
	var at *grid.Coord
	if namesCell(args) {
		parsed, err := grid.ParseCoord(args[0])
		if err != nil {
			return localgrid.Cell{}, nil, usagef("%v", err)
		}
		at, args = &parsed, args[1:]
	}
	g, err := localgrid.Open(dir)
	if errors.Is(err, localgrid.ErrNoGrid) {
		err = withHint(err, "Start one with 'narugn up', or name its folder with --dir.")
	}
	if err != nil {
		return localgrid.Cell{}, nil, err
	}
	if at == nil {
		return g.Default(), args, nil
	}
	cell, err := g.At(*at)
	return cell, args, err
}

// becomePsql replaces this process with psql, so that the terminal and its signals are psql's alone.
func becomePsql(ctx context.Context, url string, args []string, progress func(string)) error {
	path, err := exec.LookPath("psql")
	if err != nil {
		binaries, err := pgserver.Obtain(ctx, 0, progress)
		if err != nil {
			return err
		}
		path = binaries.Path("psql")
	}
	bare, password, err := dsn.SplitPassword(url)
	if err != nil {
		return err
	}
	if err := os.Setenv("PGPASSWORD", password); err != nil {
		return err
	}
	return syscall.Exec(path, append([]string{path, "--dbname", bare}, args...), os.Environ())
}
