package testgrid

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// Caller is one session of a test, which keeps the notices that it gets.
type Caller struct {
	Conn    *pgx.Conn
	Notices []*pgconn.Notice
	t       testing.TB
}

// Caller opens a session that lasts until the test ends, and runs some statements in it.
func (d *Database) Caller(t testing.TB, setUp ...string) *Caller {
	t.Helper()
	c, config := &Caller{t: t}, d.Config(t)
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { c.Notices = append(c.Notices, notice) }
	var err error
	c.Conn, err = pgx.ConnectConfig(patient(t), config)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	for _, sql := range setUp {
		c.Exec(sql)
	}
	return c
}

// As is the same database, logged in to as another role.
func (d *Database) As(t testing.TB, role, password string) *Database {
	t.Helper()
	u, err := url.Parse(d.URL)
	require.NoError(t, err)
	u.User = url.UserPassword(role, password)
	return &Database{Name: d.Name, URL: u.String(), Server: d.Server}
}

// Close ends the session.
func (c *Caller) Close() {
	_ = c.Conn.Close(context.Background()) // The test may have broken it.
}

// PID is the session's backend.
func (c *Caller) PID() int { return int(c.Conn.PgConn().PID()) }

// Exec runs SQL. With no arguments it may be several statements.
func (c *Caller) Exec(sql string, args ...any) {
	c.t.Helper()
	_, err := c.Conn.Exec(patient(c.t), sql, args...)
	require.NoError(c.t, err, sql)
}

// Rows is the function [Rows], in this session.
func (c *Caller) Rows(sql string, args ...any) []string {
	c.t.Helper()
	return Rows(c.t, c.Conn, sql, args...)
}

// Row is Rows for a query that returns one.
func (c *Caller) Row(sql string, args ...any) string {
	c.t.Helper()
	rows := c.Rows(sql, args...)
	require.Len(c.t, rows, 1, sql)
	return rows[0]
}

// Fails requires that a statement fails with a SQLSTATE, and returns the error:
// by value, since a test is free to ignore it.
func (c *Caller) Fails(code, sql string, args ...any) pgconn.PgError {
	c.t.Helper()
	return c.Begin(sql, args...).Fails(code)
}

// Outcomes lists the cells of the session's last call that are not ok, as in "(2,2) unreachable".
func (c *Caller) Outcomes() string {
	c.t.Helper()
	return strings.Join(c.Rows(`SELECT c::text || ' ' || outcome FROM narugn.last_call() WHERE outcome <> 'ok' ORDER BY c`), ", ")
}

// Pending is a statement that is under way.
type Pending struct {
	t    testing.TB
	sql  string
	done chan struct{}
	rows []string
	err  error
}

// Begin starts a statement. The session is busy until the result has been waited for.
func (c *Caller) Begin(sql string, args ...any) *Pending {
	p, ctx := &Pending{t: c.t, sql: sql, done: make(chan struct{})}, patient(c.t)
	go func() {
		defer close(p.done)
		p.rows, p.err = TryRows(ctx, c.Conn, sql, args...)
	}()
	return p
}

// Ended reports whether the statement has ended by now.
func (p *Pending) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns what the statement gave.
func (p *Pending) Wait() ([]string, error) {
	<-p.done
	return p.rows, p.err
}

// Rows waits for the statement, and requires that it succeeded.
func (p *Pending) Rows() []string {
	p.t.Helper()
	rows, err := p.Wait()
	require.NoError(p.t, err, "%s\n%s", p.sql, Explain(err))
	return rows
}

// Fails waits for the statement, and requires that it failed with a SQLSTATE.
func (p *Pending) Fails(code string) pgconn.PgError {
	p.t.Helper()
	rows, err := p.Wait()
	require.Error(p.t, err, "%s\ngave %q", p.sql, rows)
	pgErr := PgError(p.t, err)
	require.Equal(p.t, code, pgErr.Code, "%s\n%s", p.sql, Explain(err))
	return *pgErr
}

// Explain is all that psql would show of an error.
func Explain(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fmt.Sprintf("%s: %s\nDETAIL: %s\nHINT: %s\nCONTEXT: %s", e.Code, e.Message, e.Detail, e.Hint, e.Where)
	}
	return fmt.Sprint(err)
}

// WaitWork waits until so many backends of the grid do calls' work and meet a condition on pg_stat_activity.
func (g *Grid) WaitWork(t testing.TB, count int, condition string) {
	t.Helper()
	sessions := map[*Server]*Caller{}
	for _, cell := range g.Cells {
		if sessions[cell.Server] == nil {
			sessions[cell.Server] = cell.Server.Database("postgres").Caller(t)
			defer sessions[cell.Server].Close()
		}
	}
	Eventually(t, func(ctx context.Context) error {
		var found []string
		for _, session := range sessions {
			rows, err := TryRows(ctx, session.Conn, `SELECT datname FROM pg_stat_activity WHERE application_name LIKE 'narugn call%' AND `+condition)
			if err != nil {
				return err
			}
			found = append(found, rows...)
		}
		if len(found) != count {
			return fmt.Errorf("the work with %s is in %q, and not in %d backends", condition, found, count)
		}
		return nil
	})
}

// CellFunction is the SQL that makes a cell function from a PL/pgSQL block.
func CellFunction(name, block string) string {
	return fmt.Sprintf(`CREATE FUNCTION narugn_logic.cell_%s(payload text[], walked narugn.cdt[], OUT z bigint, OUT t timestamptz, OUT output text)
		RETURNS SETOF record LANGUAGE plpgsql AS $function$ BEGIN z := 1; t := clock_timestamp(); %s; END $function$;
`, name, block)
}
