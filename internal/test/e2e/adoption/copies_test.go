package adoption_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestACopyOfTheSchemaAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	model := f.tenant(t, "t_model")
	pipe(t, model, f.CreateOwned(t, "never"), "--schema-only")
	f.adopt(t, "t_*", "1,1..3,3").OK(t)
	f.process.Start(t)
	model.WaitRows(t, whoAnswers, "t_model")
	model.Exec(t, `SELECT narugn.execute_sync('logic', $1)`, auditLogic)
	plain, joiner := f.CreateOwned(t, "plain"), f.CreateOwned(t, "t_new")
	pipe(t, model, plain, "--schema-only")
	model.Exec(t, `CREATE VIEW fleet AS SELECT dbname FROM narugn.cells`)
	pipe(t, model, joiner, "--schema-only")

	plain.Exec(t, `INSERT INTO orders DEFAULT VALUES`) // The trigger writes a row of State.
	requireRefusal(t, plain.Narugn(t, "uninstall"), `"plain"`, "narugn_logic.audit", "--drop-data")
	plain.Exec(t, `TRUNCATE orders RESTART IDENTITY`)
	plain.Narugn(t, "uninstall", "--drop-data").OK(t)
	assert.Equal(t, dump(t, f.Database("never")), strings.ReplaceAll(dump(t, plain), "plain", "never"))

	require.Contains(t, f.adopt(t, "t_*", "1,1..3,3").OK(t), `"(2,1)",t_new,server_1_1,t`)
	joiner.Exec(t, `INSERT INTO orders DEFAULT VALUES`)
	assert.Equal(t, []string{"1|2"}, joiner.Rows(t, `SELECT count(*), (SELECT count(*) FROM fleet) FROM narugn_logic.audit`))
	joiner.Exec(t, `DROP VIEW fleet`)
	joiner.Narugn(t, "uninstall", "--drop-data").OK(t)
}

func TestRestoredCopies(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	admin, a, b := f.Database("postgres"), f.tenant(t, "t_a"), f.tenant(t, "t_b")
	f.adopt(t, "t_*", "1,1..3,3", "--tag", "plan=gold").OK(t)
	f.process.Start(t)
	a.WaitRows(t, whoAnswers, "t_a", "t_b")
	b.Exec(t, `CREATE MATERIALIZED VIEW report AS `+whoAnswers)
	backup := f.CreateOwned(t, "backup")
	assert.Contains(t, pipe(t, b, backup), "REFRESH MATERIALIZED VIEW public.report")
	assert.Equal(t, "08001", testgrid.PgError(t, backup.Try(t, `REFRESH MATERIALIZED VIEW report`)).Code, "only a restore gets no rows")

	// While the original exists, a copy becomes a cell of its own.
	pipe(t, b, f.CreateOwned(t, "t_clone"))
	require.Contains(t, f.adopt(t, "t_*", "1,1..3,3").OK(t), "\"(2,1)\",t_b,server_1_1,f\n\"(1,2)\",t_clone,server_1_1,t")

	// Once it is gone, a copy takes over when it is named, and not before.
	admin.Exec(t, `DROP DATABASE t_b WITH (FORCE)`)
	f.CreateDatabase(t, "t_b", "OWNER app TEMPLATE backup")
	f.process.Restart(t)
	a.WaitRows(t, `SELECT dbname FROM narugn.cells WHERE problem LIKE '%restored copy%'`, "t_b")
	require.Contains(t, f.adopt(t, "t_*", "1,1..3,3").OK(t), `"(2,1)",t_b,server_1_1,t`)
	b.Exec(t, `REFRESH MATERIALIZED VIEW report`)
	assert.Equal(t, []string{"t_a", "t_b", "t_clone"}, b.Rows(t, `TABLE report`))
	const gold = `SELECT dbname FROM narugn.cells WHERE tags ->> 'plan' = 'gold' AND state = 'up' ORDER BY c`
	assert.Equal(t, []string{"t_a", "t_b"}, a.Rows(t, gold))

	// A database that another has superseded comes back only by its exact name.
	f.process.Stop(t)
	env := f.process.Env
	f.process.Databases, f.process.Env = []string{a.URL, backup.URL}, nil
	f.process.Start(t)
	a.WaitRows(t, gold, "t_a", "backup")
	a.WaitRows(t, `SELECT count(*) FROM narugn.member WHERE record ->> 'database' = 'backup'`, "1")
	assert.Contains(t, f.adopt(t, "t_*", "1,1..3,3").Stderr, `"t_b" is left alone`)
	requireRefusal(t, f.adopt(t, "t_b", "1,1..3,3"), `moved to database "backup"`)
	f.process.Stop(t)
	f.adopt(t, "t_b", "1,1..3,3").OK(t)
	f.process.Databases, f.process.Env = nil, env
	f.process.Start(t)
	a.WaitRows(t, gold, "t_a", "t_b")
}

func TestATenantMovesToAnotherServer(t *testing.T) {
	t.Parallel()
	west, east, spare := newFleet(t), newFleet(t), newFleet(t)
	mover := west.tenant(t, "t_mover")
	west.adopt(t, "t_*", "1,1..2,2", "--server", "west").OK(t)
	native := east.tenant(t, "t_native")
	east.adopt(t, "t_*", "3,1..4,2", "--server", "east").OK(t)
	spare.CreateOwned(t, "other")
	spare.adopt(t, "other", "9,9").OK(t)
	for _, f := range []*fleet{east, spare} {
		pipe(t, mover, f.CreateOwned(t, "t_mover"))
	}

	moved := east.adopt(t, "t_*", "3,1..4,2")
	require.Contains(t, moved.OK(t), `"(4,1)",t_mover,east,t`)
	assert.Contains(t, moved.Stderr, `a copy of cell (1,1) of server "west"`)
	east.process.Start(t)
	native.WaitRows(t, `SELECT dbname, server, state FROM narugn.cells ORDER BY 1`, "t_mover|east|up", "t_native|east|up")

	// In its old area it would take over from an original that may be running.
	requireRefusal(t, spare.adopt(t, "t_*", "1,1..2,2"), "may still exist", "--confirm takeover")
	require.Contains(t, spare.adopt(t, "t_*", "1,1..2,2", "--confirm", "takeover").OK(t), `"(1,1)",t_mover,west,t`)
}

func TestATenantThatCannotCatchUp(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	a := f.tenant(t, "t_a")
	f.adopt(t, "t_*", "1,1..3,3").OK(t)
	f.process.Start(t)
	a.WaitRows(t, whoAnswers, "t_a")
	a.Exec(t, `SELECT narugn.execute_sync('logic', $1)`, auditLogic)

	empty := f.CreateOwned(t, "t_empty")
	requireRefusal(t, f.adopt(t, "t_*", "1,1..3,3"), `"t_empty" is a cell now, but has not joined`, `"public.orders" does not exist`)
	assert.Equal(t, []string{"t_a"}, a.Rows(t, whoAnswers))
	empty.Exec(t, `CREATE TABLE orders ()`)
	a.WaitRows(t, whoAnswers, "t_a", "t_empty")
}
