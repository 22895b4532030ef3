package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/local/localgrid"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

func init() { register(groupLocal, newUpCommand()) }

func newUpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a grid on this machine",
		Long: `Start a grid on this machine, on a private PostgreSQL and free ports, and leave it
running. Run again, it starts whatever has stopped, with the data kept. Flags are
remembered, and a changed one restarts the processes.`,
		Example: `  narugn up
  narugn up --grid 8x8 --packed --dir big
  narugn up --pg postgres://me@localhost/postgres --json`,
		Args: cobra.NoArgs,
	}
	var (
		options  localgrid.Options
		given    localgrid.Settings
		programs []string
	)
	flags, dir := cmd.Flags(), dirFlag(cmd)
	flags.Var(&options.Size, "grid", "make the cells (1,1) to (W,H)")
	flags.Lookup("grid").DefValue = "3x3"
	flags.BoolVar(&given.Packed, "packed", false, "run all cells in one process")
	flags.StringVar(&options.Server, "pg", "", "`URL` of a server on which to make the databases, in place of a private one")
	asJSON := flags.Bool("json", false, "print only each cell's URLs, with the password, and its process id")
	flags.StringArrayVar(&programs, "task", nil, "let jobs run a program, as `NAME=PATH`; repeat it for several")
	flags.IntVar(&given.Slots, "slots", 0, "at most `N` job segments at once on each cell")
	flags.IntVar(&given.MaxConnections, "max-connections", 0, "at most `N` connections from each process to the server")
	flags.IntVar(&given.Pool, "pool", 0, "at most `N` connections to each database (default 16)")
	flags.DurationVar(&given.DeadAfter, "dead-after", 0, "`TIME` of silence after which a neighbour is down (default 5s)")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if given.Pool < 0 || given.Slots < 0 || given.DeadAfter < 0 {
			return usagef("--pool, --slots and --dead-after cannot be negative")
		}
		if flags.Changed("pg") && strings.TrimSpace(options.Server) == "" {
			return usagef("--pg is empty; leave it out to use a private PostgreSQL")
		}
		if given.Programs, err = locatePrograms(programs); err != nil {
			return err
		}
		if options.Program, err = os.Executable(); err != nil {
			return err
		}
		options.Dir, options.Progress = *dir, progressTo(cmd)
		options.Change = func(s *localgrid.Settings) {
			setIf(flags.Changed("packed"), &s.Packed, given.Packed)
			setIf(flags.Changed("task"), &s.Programs, given.Programs)
			setIf(flags.Changed("slots"), &s.Slots, given.Slots)
			setIf(flags.Changed("max-connections"), &s.MaxConnections, given.MaxConnections)
			setIf(flags.Changed("pool"), &s.Pool, given.Pool)
			setIf(flags.Changed("dead-after"), &s.DeadAfter, given.DeadAfter)
		}
		g, err := localgrid.Up(cmd.Context(), options)
		if err != nil {
			return err
		}
		if *asJSON {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetEscapeHTML(false)
			return encoder.Encode(g)
		}
		return printWelcome(cmd.OutOrStdout(), g, *dir, flags.Changed("dir"))
	}
	return cmd
}

func setIf[T any](changed bool, setting *T, value T) {
	if changed {
		*setting = value
	}
}

// locatePrograms makes each task's path absolute, since a later up may run from another folder.
func locatePrograms(tasks []string) (map[string]string, error) {
	programs, err := parsePrograms(tasks)
	if err != nil {
		return nil, err
	}
	for name, path := range programs {
		if path, err = exec.LookPath(path); err != nil {
			return nil, usagef("--task %s: %v", name, err)
		}
		if programs[name], err = filepath.Abs(path); err != nil {
			return nil, err
		}
	}
	return programs, nil
}

func progressTo(cmd *cobra.Command) func(string) {
	return func(message string) { cmd.PrintErrln(message) }
}

func printWelcome(out io.Writer, g *localgrid.Grid, dir string, namedDir bool) error {
	first, last := g.Cells[0], g.Cells[len(g.Cells)-1]
	database, _, err := dsn.SplitPassword(first.URL)
	if err != nil {
		return err
	}
	var note string
	if namedDir {
		note = "Give each the same --dir, or set NARUGN_DIR.\n"
	}
	_, err = fmt.Fprintf(out, `The %dx%d grid in %s is up. Cell (1,1):

  database   %s
  grid port  %s
  web page   %s

  narugn run ping      ask every cell
  narugn psql          open psql on a cell
  narugn psql --grid   open psql on all cells at once
  narugn up --json     print every cell's URLs, with the password
  narugn down          stop
%s`, last.X, last.Y, dir, database, first.GridAddress, first.PageURL, note)
	return err
}
