package settings_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestAnErrorKeepsItsObject(t *testing.T) {
	g := pair(t)
	home, cell := g.Cell(1, 1), g.Cell(2, 1)
	home.Exec(t, `SELECT exec($1)`, `CREATE SCHEMA "Shop"; CREATE TABLE "Shop".item (id int NOT NULL CONSTRAINT positive CHECK (id > 0));
		CREATE DOMAIN "Shop".even AS int CONSTRAINT halves CHECK (VALUE % 2 = 0);
		CREATE FUNCTION object() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
			RAISE check_violation USING SCHEMA = 's', TABLE = 't', COLUMN = 'c', CONSTRAINT = 'k', DATATYPE = 'd', HINT = 'h'; END $$`)
	fields := func(e pgconn.PgError) []string {
		return []string{e.Code, e.SchemaName, e.TableName, e.ColumnName, e.ConstraintName, e.DataTypeName, e.Hint}
	}
	a, port := home.Caller(t, `SET narugn.target = '2,1'`), testgrid.Connect(t, home.GridURL())
	for sql, reads := range map[string]bool{
		`SELECT object() FROM one`: true, `SELECT n::"Shop".even::text FROM one`: true,
		`INSERT INTO "Shop".item VALUES (NULL) RETURNING ''`: false, `INSERT INTO "Shop".item VALUES (0) RETURNING ''`: false,
	} {
		want := fields(*testgrid.PgError(t, cell.Try(t, sql)))
		calls := []string{`execute_sync('value', $1)`, `exec('DO $$ BEGIN EXECUTE ' || quote_literal($1::text) || '; END $$')`}
		if reads {
			calls = append(calls, `query($1) AS t(c cds, v text)`, `query_json($1)`)
			assert.Equal(t, want, fields(*testgrid.PgError(t, port.PgConn().Exec(t.Context(), sql).Close())), "the grid port: %s", sql)
		}
		for _, call := range calls {
			assert.Equal(t, want, fields(a.Fails(want[0], `SELECT * FROM `+call, sql)), "%s: %s", call, sql)
		}
		id := a.Row(`SELECT job_submit('value', 1, 1, payload => ARRAY[$1], attempts => 1)`, sql)
		for _, waiter := range g.Cells {
			assert.Equal(t, want[:6], fields(waiter.Caller(t).Fails(want[0], `SELECT job_wait($1)`, id))[:6], "job_wait: %s", sql)
		}
	}
}
