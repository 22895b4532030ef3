// Package settings_test checks that a statement means on each cell what it would mean in a new session there with the caller's settings.
package settings_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var logic = testgrid.CellFunction("value", `EXECUTE payload[1] INTO output; RETURN NEXT`) +
	`CREATE FUNCTION task_value(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY EXECUTE payload[1]; END $$;`

// prepare gives a grid what everyWay needs.
func prepare(t testing.TB, g *testgrid.Grid) *testgrid.Grid {
	g.Cells[0].Exec(t, `SELECT exec('CREATE TABLE one AS SELECT 1 AS n')`)
	g.Cells[0].Exec(t, `SELECT execute_sync('logic', $1)`, logic)
	return g
}

// pair is two cells of one process, whose databases keep their settings.
var pair = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	return prepare(t, testgrid.New(t, 2, 1, testgrid.Packed()))
})

// ask returns the last column of a statement's rows, or its SQLSTATE.
func ask(t testing.TB, conn *pgx.Conn, sql string, params ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testgrid.Patience)
	defer cancel()
	var values [][]byte
	for _, param := range params {
		values = append(values, []byte(param))
	}
	result := conn.PgConn().ExecParams(ctx, sql, values, nil, nil, nil).Read()
	if pgErr, ok := errors.AsType[*pgconn.PgError](result.Err); ok {
		return "SQLSTATE " + pgErr.Code
	}
	require.NoError(t, result.Err, sql)
	var texts []string
	for _, row := range result.Rows {
		texts = append(texts, string(row[len(row)-1]))
	}
	return strings.Join(texts, "\n")
}

// failed reports whether an answer of ask is an error.
func failed(answer string) bool { return strings.HasPrefix(answer, "SQLSTATE ") }

// runJob runs a task once on a cell, and answers as ask does.
func runJob(t testing.TB, conn *pgx.Conn, task, target, payload string) string {
	t.Helper()
	id := ask(t, conn, `SELECT job_submit($1, 1, 1, payload => ARRAY[$3], target => $2, attempts => 1)`, task, target, payload)
	if failed(id) {
		return id
	}
	if answer := ask(t, conn, `SELECT job_wait($1)`, id); failed(answer) {
		return answer
	}
	return ask(t, conn, `SELECT output FROM job_results($1)`, id)
}

func targetOf(cell *testgrid.Cell) string { return "db=" + cell.Name }

// everyWay has a function for each way to have one cell compute a text. Each is called in a new session with some settings.
var everyWay = map[string]func(t testing.TB, home, cell *testgrid.Cell, settings, expression string) string{
	"query": func(t testing.TB, home, cell *testgrid.Cell, settings, expression string) string {
		return ask(t, home.Caller(t, settings).Conn, `SELECT * FROM query($1, $2) AS t(c cds, v text)`, "SELECT "+expression, targetOf(cell))
	},
	"query_json": func(t testing.TB, home, cell *testgrid.Cell, settings, expression string) string {
		return ask(t, home.Caller(t, settings).Conn, `SELECT data ->> 'v' FROM query_json($1, $2)`, "SELECT "+expression+" AS v", targetOf(cell))
	},
	"function": func(t testing.TB, home, cell *testgrid.Cell, settings, expression string) string {
		return ask(t, home.Caller(t, settings).Conn, `SELECT output FROM execute_on($2, 'value', $1)`, "SELECT "+expression, targetOf(cell))
	},
	"exec": func(t testing.TB, home, cell *testgrid.Cell, settings, expression string) string {
		cell.Exec(t, `CREATE TABLE IF NOT EXISTS written (v text); TRUNCATE written`)
		if answer := ask(t, home.Caller(t, settings).Conn, `SELECT exec($1, $2)`, "INSERT INTO written SELECT "+expression, targetOf(cell)); failed(answer) {
			return answer
		}
		return cell.Rows(t, `TABLE written`)[0]
	},
	"job": func(t testing.TB, home, cell *testgrid.Cell, settings, expression string) string {
		return runJob(t, home.Caller(t, settings).Conn, "value", targetOf(cell), "SELECT ("+expression+")::text")
	},
	"grid port": func(t testing.TB, home, cell *testgrid.Cell, settings, expression string) string {
		conn := testgrid.Connect(t, home.GridURL())
		defer conn.Close(t.Context())
		if err := conn.PgConn().Exec(t.Context(), settings+"; SET narugn.target = '"+targetOf(cell)+"'").Close(); err != nil {
			return "SQLSTATE " + testgrid.PgError(t, err).Code
		}
		return ask(t, conn, "SELECT "+expression+" FROM one")
	},
}
