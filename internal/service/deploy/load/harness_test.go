package load_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/deploy/load"
	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/logic"
)

// template is a database with the core in it, whose owner is no superuser.
var template = testgrid.Shared(func(t testing.TB) *testgrid.Database {
	server := testgrid.NewServer(t, nil)
	server.Database("postgres").Exec(t, "CREATE ROLE app LOGIN CREATEROLE PASSWORD 'app'; CREATE ROLE reader;"+
		"CREATE ROLE backup LOGIN PASSWORD 'backup' IN ROLE pg_read_all_data")
	db := server.CreateDatabase(t, "cell", "OWNER app")
	db.Exec(t, "CREATE EXTENSION dblink")
	require.NoError(t, install.Core(t.Context(), ownerOf(t, db)))
	return db
})

func ownerOf(t testing.TB, db *testgrid.Database) *pgx.ConnConfig {
	config := db.Config(t)
	config.User, config.Password = "app", "app"
	config.RuntimeParams["search_path"] = `"$user", public, narugn_logic, narugn`
	return config
}

// checker is what a test and a property have in common.
type checker interface {
	require.TestingT
	Helper()
	Context() context.Context
}

// site is a database that a test loads Logic into, as its owner.
type site struct {
	t           checker
	db          *testgrid.Database
	config      *pgx.ConnConfig
	conn        *pgx.Conn
	version     uint64
	lockTimeout time.Duration
}

var sites atomic.Int64

func newSite(t *testing.T) *site {
	db := template(t).Server.CreateDatabase(t, fmt.Sprintf("site_%d", sites.Add(1)), "OWNER app TEMPLATE cell STRATEGY file_copy")
	s := &site{t: t, db: db, config: ownerOf(t, db), lockTimeout: testgrid.Patience}
	s.conn = s.connect()
	t.Cleanup(func() {
		s.conn.Close(context.Background())
		db.Server.Database("postgres").Exec(t, "DROP DATABASE "+db.Name+" WITH (FORCE)")
	})
	return s
}

func (s *site) connect() *pgx.Conn {
	conn, err := pgx.ConnectConfig(s.t.Context(), s.config)
	require.NoError(s.t, err)
	return conn
}

// asSuperuser has the superuser load Logic from now on.
func (s *site) asSuperuser(t *testing.T) {
	s.conn.Close(t.Context())
	s.config.User, s.config.Password = "postgres", s.db.Server.Password()
	s.conn = s.connect()
}

// session opens another of the owner's sessions, and runs SQL in it.
func (s *site) session(t *testing.T, sql string) *pgx.Conn {
	conn := s.connect()
	t.Cleanup(func() { conn.Close(context.Background()) })
	_, err := conn.Exec(t.Context(), sql)
	require.NoError(t, err, sql)
	return conn
}

func (s *site) exec(sql string) {
	s.t.Helper()
	_, err := s.conn.Exec(s.t.Context(), sql)
	require.NoError(s.t, err, sql)
}

func (s *site) rows(sql string) []string {
	s.t.Helper()
	rows, err := testgrid.TryRows(s.t.Context(), s.conn, sql)
	require.NoError(s.t, err, sql)
	return rows
}

// has requires a query's rows, with a space between one and the next.
func (s *site) has(sql, want string) {
	s.t.Helper()
	require.Equal(s.t, want, strings.Join(s.rows(sql), " "), sql)
}

// begin runs a load and leaves its transaction open.
func (s *site) begin(text string) (*load.Report, error) {
	s.t.Helper()
	script, err := logic.Parse(text)
	require.NoError(s.t, err)
	s.exec(load.Begin)
	return load.Run(s.t.Context(), s.conn, script, load.Options{Version: s.version + 1, LockTimeout: s.lockTimeout})
}

// try loads a script, and does not sweep.
func (s *site) try(text string) (*load.Report, error) {
	s.t.Helper()
	report, err := s.begin(text)
	if err != nil {
		s.exec("ROLLBACK")
		return nil, err
	}
	s.exec("COMMIT; RESET ALL")
	s.version++
	return report, nil
}

func (s *site) sweep() error {
	return load.Sweep(s.t.Context(), func(_ context.Context, work func(*pgx.Conn) error) error { return work(s.conn) })
}

// load requires that a script loads, and that loading it
// again would change nothing. It returns what became of State, as in "kept t, copied u".
func (s *site) load(text string) string {
	s.t.Helper()
	report, err := s.try(text)
	require.NoError(s.t, err, text)
	s.requireSettled(text)
	require.NoError(s.t, s.sweep())
	var fates []string
	for _, change := range report.State {
		fates = append(fates, string(change.Action)+" "+change.Name)
	}
	return strings.Join(fates, ", ")
}

func (s *site) requireSettled(text string) {
	s.t.Helper()
	again, err := s.begin(text)
	require.NoError(s.t, err, "the second load of %s", text)
	s.exec("ROLLBACK")
	require.Empty(s.t, again.Changes, "the second load of %s", text)
	require.False(s.t, slices.ContainsFunc(again.State, func(c load.Change) bool { return c.Action != load.Kept }), "the second load of %s: %v", text, again.State)
}

// refuses requires that a load fails with a message that has all the words, and changes nothing. It returns the SQLSTATE.
func (s *site) refuses(text string, words ...string) string {
	s.t.Helper()
	before := s.schema()
	_, err := s.try(text)
	require.Error(s.t, err, text)
	for _, word := range words {
		require.ErrorContains(s.t, err, word)
	}
	require.Equal(s.t, before, s.schema())
	return grid.AsFault(err).GetCode()
}

// schema describes narugn_logic without the help of package catalog.
func (s *site) schema() []string {
	s.t.Helper()
	return s.rows(`WITH rel AS (SELECT * FROM pg_class WHERE relnamespace = 'narugn_logic'::regnamespace)
		SELECT concat_ws(' ', relkind, relname, relrowsecurity, relforcerowsecurity, reloptions, pg_get_expr(relpartbound, oid), pg_get_partkeydef(oid),
		       obj_description(oid, 'pg_class'), ARRAY(SELECT x::text FROM unnest(relacl) AS x WHERE x::text NOT LIKE 'app=%' ORDER BY 1),
		       CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) WHEN 'S' THEN (SELECT (seqtypid, seqincrement, seqmax)::text FROM pg_sequence WHERE seqrelid = oid) END)
		  FROM rel WHERE relkind NOT IN ('i', 'I')
		UNION ALL SELECT concat_ws(' ', 'column', relname, row_number() OVER (PARTITION BY relname ORDER BY attnum), attname, format_type(atttypid, atttypmod),
		       attnotnull, attidentity, attgenerated, nullif(attacl, '{}'), pg_get_expr(adbin, adrelid), pg_get_serial_sequence(rel.oid::regclass::text, attname))
		  FROM rel JOIN pg_attribute ON attrelid = rel.oid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
		 WHERE attnum > 0 AND NOT attisdropped AND relkind IN ('r', 'p')
		UNION ALL SELECT pg_get_indexdef(indexrelid) || indisvalid FROM pg_index JOIN rel ON rel.oid = indrelid
		UNION ALL SELECT concat_ws(' ', conrelid::regclass, CASE WHEN conparentid = 0 THEN conname END,
		       regexp_replace(pg_get_constraintdef(oid), '::text(\[\])?|[()]', '', 'g')) -- which read back with casts moved, as from a dump
		  FROM pg_constraint WHERE connamespace = 'narugn_logic'::regnamespace AND contype <> 'n'
		UNION ALL SELECT pg_get_triggerdef(t.oid) || tgenabled::text FROM pg_trigger AS t JOIN rel ON rel.oid = tgrelid WHERE NOT tgisinternal
		UNION ALL SELECT concat_ws(' ', 'policy', tablename, policyname, qual) FROM pg_policies WHERE schemaname = 'narugn_logic'
		UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'narugn_logic'::regnamespace AND prokind <> 'a'
		UNION ALL SELECT concat_ws(' ', 'type', typname, format_type(typbasetype, typtypmod), ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder))
		  FROM pg_type AS t WHERE typnamespace = 'narugn_logic'::regnamespace AND typtype IN ('e', 'd')
		ORDER BY 1`)
}

// emptySchema begins a transaction in which a script can run as it would in psql.
const emptySchema = `BEGIN; ALTER SCHEMA narugn_logic RENAME TO aside; CREATE SCHEMA narugn_logic;
	SET LOCAL search_path = narugn_logic, public, narugn; SET LOCAL narugn.loading = on;`

// wantedSchema is what a script makes when psql runs it in an empty schema.
func (s *site) wantedSchema(text string) []string {
	s.t.Helper()
	s.exec(emptySchema + text)
	defer s.exec("ROLLBACK")
	return s.schema()
}

const retiredSchemas = `SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'narugn\_retired%'`

// state writes a State table.
func state(name, columns string) string {
	return fmt.Sprintf("CREATE TABLE %s (%s);\nSELECT state_table('%[1]s');\n", name, columns)
}

// carried writes a State table with a carry.
func carried(name, columns, carry string) string {
	return fmt.Sprintf("CREATE TABLE %s (%s);\nSELECT state_table('%[1]s', carry => $c$%[3]s$c$);\n", name, columns, carry)
}

// replace edits a script, in which each old text must occur.
func replace(t *testing.T, script string, oldAndNew ...string) string {
	t.Helper()
	for pair := range slices.Chunk(oldAndNew, 2) {
		require.Contains(t, script, pair[0])
		script = strings.Replace(script, pair[0], pair[1], 1)
	}
	return script
}

// fails runs SQL that is expected to fail.
func (s *site) fails(sql string) error {
	_, err := s.conn.Exec(s.t.Context(), sql)
	return err
}
