package migrations_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// The process has the fewest connections that it can, and more databases than that.
func TestNewTenantsGetTheSchemaAndThenLogic(t *testing.T) {
	t.Parallel()
	f := newFleet(t, []string{"a", "b", "c", "d", "e"}, "--max-connections", "5")
	a := f.tenants[0]
	dir := folderOf(t, "1_orders.sql", "-- +goose Up\nCREATE TABLE orders (id int);", "2_total.sql", "-- +goose Up\nALTER TABLE orders ADD total int;\nCREATE INDEX CONCURRENTLY ON orders (id);",
		"3_later.sql", "-- +goose Up\nCREATE TABLE later ();")
	requireAnswers := func(cells int) {
		t.Helper()
		assert.Equal(t, []string{strconv.Itoa(cells)}, a.Rows(t, `SELECT count(*) FROM narugn.query('SELECT * FROM totals') AS (c narugn.cds, n bigint)`))
	}
	f.migrate(t, "plan", dir).OK(t)
	f.migrate(t, "up", dir, "--to", "2").OK(t)
	f.migrate(t, "up", dir, "--on", "db=a").OK(t) // which is not the whole grid
	a.Exec(t, `SELECT narugn.logic_deploy('CREATE VIEW totals AS SELECT sum(total) FROM public.orders')`)
	requireAnswers(5)

	fresh := f.CreateOwned(t, "fresh")
	f.adopt(t, "fresh", "--migrate").OK(t)
	assert.Equal(t, []string{"2"}, fresh.Rows(t, `SELECT max(version_id) FROM goose_db_version`))
	requireAnswers(6)

	// One lacks the schema, and one has tables that no ledger explains. Neither joins, nor fails a call.
	f.CreateOwned(t, "plain")
	f.CreateOwned(t, "unknown").Exec(t, `CREATE TABLE orders (id int, total int); CREATE INDEX ON orders (id)`)
	requireStatus(t, 1, f.adopt(t, "plain"), `"plain"`, "public.orders", "--migrate")
	requireStatus(t, 1, f.adopt(t, "unknown", "--migrate"), `"unknown"`, "no ledger", "migrate baseline")
	requireAnswers(6)
	f.migrate(t, "stop").OK(t) // which is not about them
	f.adopt(t, "plain", "--migrate").OK(t)
	requireAnswers(7)
	f.migrate(t, "baseline", dir, "--at", "2", "--on", "db=unknown").OK(t)
	f.adopt(t, "unknown", "--migrate").OK(t)
	requireAnswers(8)

	// A copy has its original's ledger, and none of its rollouts. Uninstalling leaves the ledger.
	f.Database("postgres").Exec(t, `CREATE DATABASE copy OWNER app`)
	copied := f.tenant(t, "copy")
	f.Database("copy").Psql(t, testgrid.Run(t, f.Database("a").Tool(t, "pg_dump")).OK(t)).OK(t)
	f.adopt(t, "copy").OK(t)
	assert.Equal(t, []string{"0|0"}, copied.Rows(t, `SELECT (SELECT count(*) FROM narugn.rollout), (SELECT count(*) FROM narugn.migration)`))
	requireStatus(t, 0, f.migrate(t, "up", dir), "3 | ok | 9")
	requireStatus(t, 0, a.Narugn(t, "drift"), "No drift: one schema on 9 cells.")
	copied.Narugn(t, "uninstall").OK(t)
	assert.Equal(t, []string{"3|"}, copied.Rows(t, `SELECT max(version_id), to_regnamespace('narugn') FROM goose_db_version`))
}
