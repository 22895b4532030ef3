package calls_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAConcurrentBuildOutwaitsTheDefaultLockTimeout(t *testing.T) {
	g := shared(t)
	a := caller(t, `SELECT exec('CREATE TABLE patient (n int)')`)
	reader := g.Cell(2, 2).Caller(t, `BEGIN ISOLATION LEVEL REPEATABLE READ`, `SELECT 1`)
	build := a.Begin(`SELECT count(*) FROM exec('CREATE INDEX CONCURRENTLY IF NOT EXISTS patient_n ON patient (n)', atomic => false)`)
	g.Cell(2, 2).WaitRows(t, `SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE datname = current_database() AND waitstart < clock_timestamp() - interval '10.5 s'`, "1")
	assert.False(t, build.Ended())
	reader.Close()
	assert.Equal(t, []string{"9"}, build.Rows())
	g.WaitWork(t, 0, `state <> 'idle'`)
	assert.Equal(t, nineTimes("t"), onEveryCell(t, `SELECT indisvalid FROM pg_index WHERE indrelid = 'patient'::regclass`))
}

func TestAnIndexLeftInvalidIsAlwaysNamed(t *testing.T) {
	g := shared(t)
	cell := g.Cell(2, 2)
	cell.Exec(t, `CREATE SCHEMA "Shop"; CREATE TABLE "Shop"."Twice" AS VALUES (1), (1)`)
	const (
		call  = `SELECT exec($1, '2,2', atomic => false)`
		build = `CREATE INDEX CONCURRENTLY IF NOT EXISTS "By n" ON ONLY "Shop"."Twice" USING btree (column1)`
		named = `"Shop"."By n"`
	)
	for way, fail := range map[string]func() string{
		"an error": func() string {
			return caller(t).Fails("23505", call, `CREATE UNIQUE INDEX CONCURRENTLY "By n" ON "Shop"."Twice" (column1)`).Message
		},
		"lock_timeout": func() string {
			defer cell.Caller(t, `BEGIN ISOLATION LEVEL REPEATABLE READ`, `SELECT 1`).Close()
			return caller(t, `SET lock_timeout = '50ms'`).Fails("55P03", call, build).Message
		},
		"a cancel": func() string {
			defer cell.Caller(t, `BEGIN ISOLATION LEVEL REPEATABLE READ`, `SELECT 1`).Close()
			a := caller(t)
			pid, pending := a.PID(), a.Begin(call, build)
			g.WaitWork(t, 1, `wait_event = 'virtualxid'`)
			caller(t).Exec(`SELECT pg_cancel_backend($1)`, pid)
			pending.Fails("57014")
			return a.Row(`SELECT message FROM last_call()`)
		},
	} {
		assert.Contains(t, fail(), "it left index "+named+" invalid", way)
		for _, again := range []string{build, `create /* again */ unique index concurrently "By n" on "Shop"."Twice"(column1)`} {
			assert.Contains(t, caller(t).Fails("55000", call, again).Message, named+" exists, but is invalid", way)
		}
		assert.Contains(t, caller(t).Fails("55000", `SELECT exec($1, '2,2')`, `SELECT; CREATE INDEX IF NOT EXISTS "By n" ON "Shop"."Twice" (column1)`).Message, named)
		caller(t).Exec(call, `DROP INDEX CONCURRENTLY `+named)
	}
}
