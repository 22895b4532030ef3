package soak_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// call is one kind of call. Its SQL takes a new id, and gives a row for each cell: c, and whether its answer is right.
type call struct {
	sql           string
	marks, atomic bool
	timesOut      bool
}

var calls = []call{
	{sql: `SELECT c, count(*) = 1 AND min(output) = 'OK' AND $1 <> '' FROM execute_sync('ping') GROUP BY c`},
	{sql: `SELECT c, count(*) = 1 AND bool_and(data = jsonb_build_object('id', $1::text, 'at', c::text))
		FROM query_json('SELECT $1 AS id, here()::text AS at', params => ARRAY[$1::text]) GROUP BY c`},
	{sql: `SELECT c, count(*) = 1000 AND sum(n) = 500500 AND bool_and(id = $1)
		FROM query('SELECT generate_series(1, 1000), $1', params => ARRAY[$1::text]) AS t(c cds, n int, id text) GROUP BY c`},
	{sql: `SELECT c, count(*) = 1 FROM query_json('SELECT $1 FROM pg_sleep(0.3)', params => ARRAY[$1::text]) GROUP BY c`},
	{sql: `SELECT c, false FROM query_json('SELECT $1 FROM pg_sleep(600)', params => ARRAY[$1::text])`, timesOut: true},
	{sql: `SELECT c, count(*) = 1 AND min(output) = $1 FROM execute_sync('mark', $1::text) GROUP BY c`, marks: true},
	{sql: `SELECT c, rows = 1 FROM exec('INSERT INTO marks VALUES ($1)', params => ARRAY[$1::text], atomic => false, parallel => 4)`, marks: true},
	{sql: `SELECT c, rows = 1 FROM exec('INSERT INTO marks VALUES ($1)', params => ARRAY[$1::text])`, marks: true, atomic: true},
}

// excusable are the SQLSTATEs that a fault can cause.
var excusable = regexp.MustCompile(`^(0800[1467]|4000[03]|57P01)$`)

// caller makes one call after another, from cell after cell, and checks each answer.
type caller struct {
	t      *testing.T
	grid   *testgrid.Grid
	book   *history
	random *rand.Rand
}

func (c *caller) run(ctx context.Context) {
	for ctx.Err() == nil && !c.t.Failed() {
		from := c.grid.Cells[c.random.IntN(cells)*c.random.IntN(2)] // half of the sessions are on one cell
		session := from.Caller(c.t)
		for i := 0; i < 20 && ctx.Err() == nil && !c.t.Failed(); i++ {
			c.call(session, calls[c.random.IntN(len(calls))], c.random.IntN(2) == 0)
			time.Sleep(100 * time.Millisecond)
		}
		session.Close()
	}
}

func (c *caller) call(session *testgrid.Caller, kind call, partial bool) {
	id, timeout := c.book.newID(), 0
	if kind.timesOut {
		timeout = 100
	}
	session.Exec(fmt.Sprintf(`SET narugn.partial = %v; SET statement_timeout = %d`, partial, timeout))
	session.Notices = nil
	rows, err := session.Begin(kind.sql, id).Wait()
	about := fmt.Sprintf("call %s, partial %v: %s\n%s", id, partial, kind.sql, testgrid.Explain(err))
	if err != nil {
		pgErr, answered := errors.AsType[*pgconn.PgError](err)
		if !assert.True(c.t, answered && (excusable.MatchString(pgErr.Code) || kind.timesOut && pgErr.Code == "57014"), about) {
			return
		}
		c.book.count(pgErr.Code)
		if kind.atomic && pgErr.Code != "40003" {
			for _, cell := range c.grid.Cells {
				c.book.claim(id, cell.At.String(), false)
			}
		}
		return
	}

	answered := map[string]bool{}
	for _, row := range rows {
		at, right, _ := strings.Cut(row, "|")
		assert.Equal(c.t, "t", right, "cell %s in %s", at, about)
		answered[at] = true
	}
	if len(rows) == cells {
		c.book.count("complete")
		assert.Empty(c.t, session.Notices, about)
	} else {
		c.book.count("partial")
		assert.True(c.t, partial && len(session.Notices) == 1, "%d cells and %d warnings in %s", len(rows), len(session.Notices), about)
	}
	// This is empty, or fails, if the caller's own process has just been killed.
	outcomes, _ := session.Begin(`SELECT c, outcome FROM last_call()`).Wait()
	for _, row := range outcomes {
		at, outcome, _ := strings.Cut(row, "|")
		assert.Equal(c.t, answered[at], outcome == "ok", "%s in %s", row, about)
		if kind.marks && (outcome != "unknown" || kind.atomic) {
			c.book.claim(id, at, outcome == "ok")
		}
	}
}
