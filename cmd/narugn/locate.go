package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
	"github.com/narugn/narugn/internal/local/localgrid"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

const (
	connectTimeout = 10 * time.Second
	// cancelTimeout is how long the server has to answer Ctrl-C.
	cancelTimeout = 3 * time.Second
)

// locator holds the flags by which a command finds its cell.
type locator struct {
	cmd     *cobra.Command
	db, dir *string
	output  output
	timeout time.Duration
}

// cellFlags adds --db and --dir.
func cellFlags(cmd *cobra.Command) *locator {
	db := cmd.Flags().String("db", "", "`URL` of a cell's database")
	fromEnv(cmd, "db")
	return &locator{cmd: cmd, db: db, dir: dirFlag(cmd)}
}

// printing adds --format, and --names if the rows have a column that holds a cell.
func (l *locator) printing(cellColumn string) *locator {
	formatFlag(l.cmd, &l.output.format)
	if l.output.cellColumn = cellColumn; cellColumn != "" {
		l.cmd.Flags().BoolVar(&l.output.addNames, "names", false, "add each cell's database to csv and json, as the column db")
	}
	return l
}

// limited adds --timeout.
func (l *locator) limited() *locator {
	l.cmd.Flags().DurationVar(&l.timeout, "timeout", 0, "cancel the call after this `DURATION`, as Ctrl-C would")
	return l
}

// url finds the cell's database. The empty string leaves it to the PG* variables.
func (l *locator) url() (string, error) {
	if l.cmd.Flags().Changed("db") {
		if *l.db == "" { // likely an unset shell variable: another grid must not get the command
			return "", usagef("--db is empty")
		}
		return *l.db, nil
	}
	url, err := localgrid.CellURL(*l.dir)
	if errors.Is(err, localgrid.ErrNoGrid) && !l.cmd.Flags().Changed("dir") {
		return "", nil
	}
	return url, err
}

// withCell makes a RunE that hands run a session on the cell's database.
func (l *locator) withCell(run func(ctx context.Context, s *session, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		switch {
		case l.timeout < 0:
			return usagef("--timeout cannot be negative")
		case l.timeout > 0:
			limited, cancel := context.WithTimeout(ctx, l.timeout)
			defer cancel()
			ctx = limited
		}
		s, err := l.open(ctx)
		if err != nil {
			return err
		}
		defer s.close(ctx)
		err = run(ctx, s, args)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && wasCancelled(err) {
			return withHint(err, fmt.Sprintf("It took longer than --timeout %v.", l.timeout))
		}
		return s.explain(ctx, err)
	}
}

// open connects to the cell's database. The server's notices go to standard
// error, and cancelling a statement's context cancels it on the server.
func (l *locator) open(ctx context.Context) (*session, error) {
	url, err := l.url()
	if err != nil {
		return nil, err
	}
	config, err := dsn.Parse(url)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], l.cmd.CommandPath())
	config.RuntimeParams["client_encoding"] = "UTF8"
	// No statement outlives its round trip, so a pooler may stand in between.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: cancelTimeout}
	}
	progress := &progressLine{terminal: os.Stderr}
	s := &session{
		output: l.output, databases: rowfmt.Databases{}, progress: progress, wholeGrid: l.cmd.Flags().Lookup("on") == nil,
		out: progress.above(l.cmd.OutOrStdout()), stderr: progress.above(l.cmd.ErrOrStderr()),
	}
	config.OnNotice = s.onNotice
	s.Conn, err = pgx.ConnectConfig(ctx, config)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == pgerrcode.InvalidPassword {
		return nil, withHint(err, "Give the role's password in NARUGN_DB, PGPASSWORD or the file that PGPASSFILE names.")
	}
	if err != nil {
		return nil, withHint(err, "Name a cell's database with --db or NARUGN_DB, or start a local grid with 'narugn up'.")
	}
	return s, nil
}
