package load_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load"
	"github.com/narugn/narugn/internal/test/testgrid"
)

var plain = state("t", "id serial PRIMARY KEY, k int NOT NULL UNIQUE, note text /* more */") + `
	CREATE TABLE lookup (n int); CREATE VIEW v AS TABLE t; CREATE TYPE e AS ENUM (); CREATE FUNCTION f() RETURNS int RETURN 1;`

// handEdits maps each to a condition that holds once it is made.
var handEdits = [][2]string{
	{"GRANT SELECT ON t TO reader WITH GRANT OPTION", "has_table_privilege('reader', 't', 'SELECT WITH GRANT OPTION')"},
	{"GRANT UPDATE (note) ON t TO reader", "has_column_privilege('reader', 't', 'note', 'UPDATE')"},
	{"GRANT DELETE ON v, lookup TO PUBLIC", "has_table_privilege('reader', 'v', 'DELETE') AND has_table_privilege('reader', 'lookup', 'DELETE')"},
	{"GRANT USAGE ON t_id_seq TO reader", "has_sequence_privilege('reader', 't_id_seq', 'USAGE')"},
	{"REVOKE EXECUTE ON FUNCTION f FROM PUBLIC", "NOT has_function_privilege('reader', 'f()', 'EXECUTE')"},
	{"REVOKE USAGE ON TYPE e FROM PUBLIC", "NOT has_type_privilege('reader', 'e', 'USAGE')"},
	{"GRANT USAGE ON SCHEMA narugn_logic TO reader WITH GRANT OPTION", "has_schema_privilege('reader', 'narugn_logic', 'USAGE WITH GRANT OPTION')"},
	{"COMMENT ON SCHEMA narugn_logic IS 'it''s'", "obj_description('narugn_logic'::regnamespace, 'pg_namespace') = 'it''s'"},
	{"COMMENT ON FUNCTION f IS 'f'", "obj_description('f'::regproc, 'pg_proc') = 'f'"},
	{"COMMENT ON COLUMN t.note IS 'n'", "col_description('t'::regclass, 3) = 'n'"},
	{"COMMENT ON CONSTRAINT t_pkey ON t IS 'c'", "(SELECT obj_description(oid, 'pg_constraint') = 'c' FROM pg_constraint WHERE conindid = 't_pkey'::regclass)"},
	{"ALTER TABLE t REPLICA IDENTITY USING INDEX t_k_key", "(SELECT indisreplident FROM pg_index WHERE indexrelid = 't_k_key'::regclass)"},
	{"ALTER TABLE lookup REPLICA IDENTITY FULL", "(SELECT relreplident = 'f' FROM pg_class WHERE oid = 'lookup'::regclass)"},
	{"ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "row_security_active('t')"},
	{"ALTER TABLE t SET (fillfactor = 70, toast.autovacuum_enabled = off)",
		"(SELECT c.reloptions || t.reloptions = '{fillfactor=70,autovacuum_enabled=off}' FROM pg_class c JOIN pg_class t ON t.oid = c.reltoastrelid WHERE c.oid = 't'::regclass)"},
	{"ALTER TABLE t ALTER k SET (n_distinct = 5), ALTER k SET STATISTICS 9",
		"(SELECT attoptions @> '{n_distinct=5}' AND attstattarget = 9 FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'k')"},
	{"ALTER FUNCTION f DEPENDS ON EXTENSION dblink", "EXISTS (SELECT FROM pg_depend WHERE objid = 'f'::regproc AND deptype = 'x')"},
}

func TestWhatIsSetByHandOutlivesLoads(t *testing.T) {
	for seed := range uint64(3) {
		s, random := newSite(t), rand.New(rand.NewPCG(seed, 0))
		s.load(plain)
		made := map[int]bool{}
		for round, script := range []string{plain, replace(t, plain, "/* more */", ", more int"), plain} {
			for i, edit := range handEdits {
				if random.IntN(3-round) == 0 {
					s.exec(edit[0])
					made[i] = true
				}
			}
			if round == 0 {
				s.requireSettled(plain)
			}
			s.load(script)
			for i, edit := range handEdits {
				s.has("SELECT ("+edit[1]+") IS TRUE", map[bool]string{true: "t", false: "f"}[made[i]])
			}
		}
		s.has(retiredSchemas, "0")
	}
}

func TestWhatAScriptSetGoesWithIt(t *testing.T) {
	s := newSite(t)
	script := plain
	for _, edit := range handEdits {
		script += edit[0] + ";"
	}
	s.load(script)
	s.exec("COMMENT ON FUNCTION f IS 'mine'; REVOKE SELECT ON t FROM reader; GRANT EXECUTE ON FUNCTION f TO PUBLIC")
	s.load(script)
	for _, edit := range handEdits {
		s.has("SELECT "+edit[1], "t")
	}
	s.load(plain)
	for _, edit := range handEdits {
		s.has("SELECT ("+edit[1]+") IS TRUE", "f")
	}
}

func TestAnOwnerSetByHandStays(t *testing.T) {
	s := newSite(t)
	s.asSuperuser(t)
	s.load(plain)
	s.exec("ALTER TABLE t OWNER TO reader; ALTER FUNCTION f OWNER TO reader")
	for _, script := range []string{plain, replace(t, plain, "/* more */", ", more int")} {
		s.load(script)
		s.has(`SELECT relowner::regrole, proowner::regrole, nspowner::regrole FROM pg_class, pg_proc AS f, pg_namespace
			WHERE pg_class.oid = 't'::regclass AND f.oid = 'f'::regproc AND nspname = 'narugn_logic'`, "reader|reader|app")
	}
}

func TestDefaultPrivilegesReachTheScriptsObjects(t *testing.T) {
	const readable = "SELECT has_table_privilege('reader', 'early', 'SELECT'), has_table_privilege('reader', 'early', 'INSERT')"
	const script = "CREATE TABLE early (); ALTER DEFAULT PRIVILEGES IN SCHEMA narugn_logic GRANT INSERT ON TABLES TO reader"
	for _, ledger := range []string{"", "UPDATE narugn.logic_inventory SET properties = NULL"} {
		s := newSite(t)
		s.load(script)
		s.exec("ALTER DEFAULT PRIVILEGES IN SCHEMA narugn_logic GRANT SELECT ON TABLES TO reader;" + ledger)
		for range 2 {
			_, err := s.try(script)
			require.NoError(t, err)
		}
		s.has(readable, "t|f")
	}
}

// requireRemedy requires that a load is refused, and that it goes through after the statement in the hint.
func (s *site) requireRemedy(t *testing.T, script, named, from, to string) {
	t.Helper()
	_, err := s.try(script)
	require.ErrorContains(t, err, named)
	_, hint, found := strings.Cut(grid.AsFault(err).GetHint(), from)
	require.True(t, found, grid.AsFault(err).GetHint())
	statement, _, _ := strings.Cut(hint+";", to)
	s.db.Exec(t, statement)
	s.load(script)
}

func TestWhatCannotBeKeptIsRefusedWithItsRemedy(t *testing.T) {
	s := newSite(t)
	s.load(plain)

	s.exec("GRANT SELECT (note) ON t TO reader")
	s.requireRemedy(t, replace(t, plain, ", note text", ""), "GRANT SELECT (note)", "Undo it with ", ";")

	s.db.Exec(t, "ALTER DEFAULT PRIVILEGES FOR ROLE backup IN SCHEMA narugn_logic GRANT SELECT ON TABLES TO reader")
	s.requireRemedy(t, plain, "FOR ROLE backup", "Undo it with ", ";")

	s.db.Exec(t, `CREATE PUBLICATION "All of it" FOR TABLES IN SCHEMA narugn_logic`)
	s.requireRemedy(t, plain, `publication "All of it"`, "instead: ", ";")

	for _, member := range []string{"function narugn_logic.f()", "schema narugn_logic"} {
		s.db.Exec(t, "ALTER EXTENSION dblink ADD "+member)
		s.requireRemedy(t, plain, member+" belongs to extension dblink", "first: ", ";")
	}

	// PostgreSQL comes with no provider of labels that a test can load.
	s.db.Exec(t, "INSERT INTO pg_seclabel VALUES ('narugn_logic.lookup'::regclass, 'pg_class'::regclass, 1, 'masks', 'secret')")
	s.refuses(plain, "SECURITY LABEL FOR masks ON COLUMN narugn_logic.lookup.n IS 'secret'")
}

func TestAPublishedTableStaysPublished(t *testing.T) {
	s := newSite(t)
	s.load(plain)
	s.exec("CREATE PUBLICATION p FOR TABLE t (id, k) WHERE (id > 5)")
	s.load(plain)
	s.has("SELECT schemaname, tablename, attnames, rowfilter FROM pg_publication_tables", "narugn_logic|t|{id,k}|(id > 5)")
	for _, script := range []string{replace(t, plain, "/* more */", ", more int"), "SELECT 1"} {
		_, err := s.try(script)
		require.ErrorContains(t, err, "narugn_logic.t in publication p")
		require.Contains(t, grid.AsFault(err).GetHint(), "ALTER PUBLICATION")
	}

	s.exec(`CREATE PUBLICATION "Its own"`)
	for range 2 {
		s.load(plain + `ALTER PUBLICATION "Its own" ADD TABLE lookup`)
		s.has("SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname <> 'p'", "narugn_logic|lookup")
	}
}

func TestASubscribedTableGoesOnReceiving(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.load(plain)
	publisher := testgrid.NewServer(t, map[string]string{"wal_level": "logical"}).Database("postgres")
	publisher.Exec(t, `CREATE SCHEMA narugn_logic; CREATE TABLE narugn_logic.t (id int PRIMARY KEY, k int);
		CREATE PUBLICATION p FOR TABLE narugn_logic.t; INSERT INTO narugn_logic.t VALUES (1, 1)`)
	s.db.Exec(t, "CREATE SUBSCRIPTION feed CONNECTION '"+publisher.URL+"' PUBLICATION p")
	defer s.db.Exec(t, "DROP SUBSCRIPTION feed")
	s.db.WaitRows(t, "SELECT k FROM narugn_logic.t", "1")

	s.load(plain)
	for _, script := range []string{replace(t, plain, "/* more */", ", more int"), "SELECT 1"} {
		require.Equal(t, load.CodeWouldStrand, s.refuses(script, "subscription feed writes to table narugn_logic.t"))
	}
	publisher.Exec(t, "INSERT INTO narugn_logic.t VALUES (2, 2)")
	s.db.WaitRows(t, "SELECT k FROM narugn_logic.t ORDER BY k", "1", "2")
}
