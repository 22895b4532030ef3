package load_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const notNulls = `SELECT conrelid::regclass, contypid::regtype, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')
	FROM pg_constraint WHERE connamespace = 'narugn_logic'::regnamespace AND contype = 'n' ORDER BY conrelid::regclass::text, conname`

// requireNotNulls loads a script, and requires the NOT NULLs that it makes in an empty schema.
func (s *site) requireNotNulls(script, fates string) {
	s.t.Helper()
	s.exec(emptySchema + script)
	want := s.rows(notNulls)
	s.exec("ROLLBACK")
	require.Equal(s.t, fates, s.load(script), script)
	require.Equal(s.t, want, s.rows(notNulls), script)
}

// aNotNull is a table constraint that forbids NULL in column a. Before PostgreSQL 18 only a check can be one.
func (s *site) aNotNull() string {
	return s.rows("SELECT CASE WHEN current_setting('server_version_num')::int >= 180000 THEN 'NOT NULL a' ELSE 'CHECK (a IS NOT NULL)' END")[0]
}

// Before PostgreSQL 18 a NOT NULL's name is accepted and forgotten.
func TestANotNullTakesTheScriptsName(t *testing.T) {
	for _, layout := range []string{"", "PARTITION BY LIST (a); CREATE TABLE rest PARTITION OF t DEFAULT"} {
		s := newSite(t)
		script := func(a, b, more string) string {
			return "CREATE TYPE e AS ENUM ('x'); CREATE TABLE t (a int " + a + " NOT NULL, b e " + b + " NOT NULL" + more + ") " + layout + "; SELECT state_table('t');"
		}
		s.load(script("", "", ""))
		s.exec("INSERT INTO t VALUES (1, 'x')")
		s.requireNotNulls(script("CONSTRAINT one", `CONSTRAINT "Two"`, ""), "kept t")
		s.requireNotNulls(script(`CONSTRAINT "Two"`, "CONSTRAINT one", ""), "kept t")
		s.requireNotNulls(script("CONSTRAINT three", "CONSTRAINT one", ", c int"), "copied t")
		s.requireNotNulls(script("", "", ", c int")+"ALTER TABLE t ADD CONSTRAINT three CHECK (a > 0)", "kept t")
		s.has("TABLE t", "1|x|")
	}
}

func TestANotNullThatIsNotValidSparesTheStoredRows(t *testing.T) {
	for _, layout := range []string{"", "PARTITION BY LIST (k); CREATE TABLE rest PARTITION OF t DEFAULT"} {
		s := newSite(t)
		table := func(more string) string {
			return "CREATE TABLE t (k int, a int" + more + ") " + layout + "; SELECT state_table('t');"
		}
		add := func(name string) string { return "ALTER TABLE t ADD CONSTRAINT " + name + " " + s.aNotNull() }
		s.load(table(""))
		s.exec("INSERT INTO t VALUES (1, NULL)")
		s.requireNotNulls(table("")+add("one")+" NOT VALID", "kept t")
		s.requireNotNulls(table("")+add("two")+" NOT VALID; COMMENT ON CONSTRAINT two ON t IS 'later'", "kept t")
		s.requireNotNulls(table(", c int")+add("two")+" NOT VALID", "copied t")
		require.ErrorContains(t, s.fails("INSERT INTO t VALUES (2, NULL)"), "violates")
		s.refuses(table(", c int")+add("two"), "violate")
		s.requireNotNulls(table(", c int"), "kept t")

		// By hand, it is the user's own.
		s.exec(add("mine") + " NOT VALID")
		require.Equal(t, "kept t", s.load(table(", c int")))
		require.ErrorContains(t, s.fails("INSERT INTO t VALUES (2, NULL)"), "violates")
		s.exec("ALTER TABLE t DROP CONSTRAINT mine; UPDATE t SET a = 1")
		s.load(table(", c int") + add("two") + "; COMMENT ON CONSTRAINT two ON t IS 'now'")
		s.has("SELECT convalidated, obj_description(oid, 'pg_constraint') FROM pg_constraint WHERE conrelid = 't'::regclass", "t|now")
		s.has("TABLE t", "1|1|")
	}
}

func TestAPartitionMadeAfterANotValidConstraintIsKept(t *testing.T) {
	s := newSite(t)
	script := "CREATE TABLE t (a int) PARTITION BY LIST (a); SELECT state_table('t'); ALTER TABLE t ADD " + s.aNotNull() +
		" NOT VALID; CREATE TABLE rest PARTITION OF t DEFAULT"
	s.load(script)
	require.Equal(t, "kept t", s.load(script))
}
