package adoption_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const auditLogic = `
CREATE TYPE kind AS ENUM ('new');
CREATE TABLE audit (id serial PRIMARY KEY, what kind);
SELECT narugn.state_table('audit');
CREATE FUNCTION tax(numeric) RETURNS numeric IMMUTABLE RETURN $1 / 5;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO narugn_logic.audit (what) VALUES ('new'); RETURN NULL; END $$;
CREATE TRIGGER noted AFTER INSERT ON public.orders FOR EACH STATEMENT EXECUTE FUNCTION note();
CREATE FUNCTION task_echo(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS 'SELECT lo::text';`

func TestUninstallTakesNothingOfTheUsers(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	db := f.tenant(t, "shop")
	before := dump(t, db)
	f.adopt(t, "shop", "1,1").OK(t)
	f.process.Start(t)
	db.WaitRows(t, whoAnswers, "shop")
	db.Exec(t, `SELECT narugn.execute_sync('logic', $1)`, auditLogic)

	for _, own := range []struct{ create, named, drop string }{
		{`CREATE VIEW v AS SELECT * FROM narugn.cells`, "view public.v", `DROP VIEW v`},
		{`ALTER TABLE orders ADD origin narugn.cds[]`, "column origin of table public.orders", `ALTER TABLE orders DROP origin`},
		{`CREATE INDEX taxed ON orders (narugn_logic.tax(total))`, "index public.taxed", `DROP INDEX taxed`},
		{`CREATE TABLE pointer (id int REFERENCES narugn_logic.audit)`, "pointer_id_fkey", `DROP TABLE pointer`},
		{`CREATE TABLE heir () INHERITS (narugn_logic.audit)`, "table public.heir", `DROP TABLE heir`},
		{`CREATE TABLE narugn_logic.mine ()`, "table narugn_logic.mine", `DROP TABLE narugn_logic.mine`},
		{`CREATE TABLE narugn.mine ()`, "table narugn.mine", `DROP TABLE narugn.mine`},
		{`CREATE FUNCTION narugn.mine() RETURNS int RETURN 1`, "function narugn.mine()", `DROP FUNCTION narugn.mine`},
	} {
		db.Exec(t, own.create)
		requireRefusal(t, db.Narugn(t, "uninstall", "--drop-data"), own.named, "hint: ")
		db.Exec(t, own.drop)
	}

	db.Exec(t, `INSERT INTO orders SELECT * FROM orders WHERE false`) // The trigger writes a row of State.
	job := db.Rows(t, `SELECT narugn.job_submit('echo', 1, 2)`)[0]
	db.Exec(t, `SELECT narugn.job_wait($1)`, job)
	requireRefusal(t, db.Narugn(t, "uninstall"), "narugn.job, narugn_logic.audit", "--drop-data")
	db.Exec(t, `SELECT narugn.job_delete($1)`, job)

	// State that has been set aside counts too.
	db.Exec(t, `SELECT narugn.execute_sync('logic', $1)`, strings.Replace(auditLogic,
		"CREATE TABLE audit (id serial PRIMARY KEY, what kind);\nSELECT narugn.state_table('audit');", "", 1))
	requireRefusal(t, db.Narugn(t, "uninstall"), "audit", "--drop-data")
	require.Equal(t, []string{"shop"}, db.Rows(t, whoAnswers), "a refusal leaves the cell in its grid")

	db.Narugn(t, "uninstall", "--drop-data").OK(t)
	require.Equal(t, before, dump(t, db))
}

func TestUninstallWhileAnotherTenantIsClosed(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	staying, closed, leaving := f.tenant(t, "t_a"), f.tenant(t, "t_b"), f.tenant(t, "t_c")
	before := dump(t, leaving)
	f.adopt(t, "t_*", "1,1..2,2").OK(t)
	f.process.Start(t)
	staying.WaitRows(t, `SELECT count(*) FROM narugn.cells WHERE state = 'up'`, "3")
	f.Database("postgres").Exec(t, `ALTER DATABASE `+closed.Name+` ALLOW_CONNECTIONS false`)
	f.Database("postgres").Exec(t, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = $1`, closed.Name)

	leaving.Narugn(t, "uninstall").OK(t)
	require.Equal(t, before, dump(t, leaving))
	f.Database("postgres").Exec(t, `ALTER DATABASE `+closed.Name+` ALLOW_CONNECTIONS true`)
	f.process.Restart(t)
	staying.WaitRows(t, `SELECT dbname, state FROM narugn.cells ORDER BY 1`, "t_a|up", "t_b|up")
}
