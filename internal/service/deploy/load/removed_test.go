package load_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/service/deploy/load"
)

const usersObjects = `CREATE TYPE colour AS ENUM ('red'); CREATE SCHEMA empty; CREATE TABLE plain (n int);
	CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY, gone int, c colour, n int DEFAULT 1 CONSTRAINT small CHECK (n < 9), note text);
	ALTER TABLE orders DROP gone; INSERT INTO orders (c) VALUES ('red'); CREATE INDEX by_n ON orders (n);
	CREATE POLICY own ON orders USING (true); CREATE VIEW api AS SELECT id FROM orders;
	CREATE FUNCTION f(int) RETURNS int RETURN 1; CREATE VIEW report AS SELECT f(0);
	CREATE TRIGGER quiet BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`

func TestAScriptRemovesNothingOfTheUsers(t *testing.T) {
	s := newSite(t)
	s.exec(usersObjects)
	for script, named := range map[string]string{
		"DROP TABLE public.orders CASCADE":                                                           "drops table public.orders",
		"DROP TABLE public.orders CASCADE; CREATE TABLE public.orders ()":                            "drops table public.orders",
		"DO $$ BEGIN DROP VIEW api; EXCEPTION WHEN others THEN NULL; END $$":                         "drops view public.api",
		"DROP TYPE public.colour CASCADE; CREATE TYPE public.colour AS ENUM ('red')":                 "drops table column public.orders.c",
		"DROP FUNCTION public.f CASCADE; CREATE FUNCTION public.f(int) RETURNS int RETURN 2":         "drops view public.report",
		"ALTER TABLE orders DROP note, ADD note text":                                                "drops table column public.orders.note",
		"ALTER TABLE orders DROP CONSTRAINT small":                                                   "small on public.orders",
		"ALTER TABLE orders ALTER id DROP IDENTITY":                                                  "drops sequence public.orders_id_seq",
		"DROP TRIGGER quiet ON orders":                                                               "drops trigger quiet on public.orders",
		"CREATE TABLE t (n int) PARTITION BY LIST (n); ALTER TABLE t ATTACH PARTITION plain DEFAULT": "makes public.plain a partition",
		"DROP SCHEMA empty":                          "drops schema empty",
		"ALTER TABLE orders SET SCHEMA narugn_logic": "moves table orders",
		"ALTER TYPE colour SET SCHEMA narugn_logic":  "moves type colour",
	} {
		require.Equal(t, load.CodeWouldStrand, s.refuses(script, named), script)
	}
	s.has("SELECT c FROM orders", "red")
}

func TestAScriptDropsItsOwnAndReplacesWhatHoldsNoData(t *testing.T) {
	s := newSite(t)
	s.exec(usersObjects)
	const script = `PREPARE once AS SELECT 1;
		CREATE TEMP TABLE draft (a serial PRIMARY KEY, b text); ALTER TABLE draft DROP b; DROP TABLE draft;
		CREATE TABLE public.draft (); DROP TABLE public.draft; ALTER TABLE orders ADD draft int; ALTER TABLE orders DROP draft;
		DROP VIEW public.api; CREATE VIEW public.api AS SELECT id, note FROM orders;
		DROP POLICY own ON orders; CREATE POLICY own ON orders USING (false);
		ALTER TABLE orders ALTER n TYPE bigint, ALTER n SET DEFAULT 2;
		DROP FUNCTION public.f CASCADE; CREATE FUNCTION public.f(int) RETURNS int RETURN 2; CREATE VIEW public.report AS SELECT f(0);
		CREATE TABLE uses (n int DEFAULT f(0) CHECK (f(n) > 0)); CREATE VIEW own AS SELECT f(n) FROM uses;
		DO $$ BEGIN DROP TABLE orders CASCADE; RAISE 'undone'; EXCEPTION WHEN raise_exception THEN NULL; END $$;`
	for range 3 { // unswept, so the last one's CASCADE reaches two earlier Logics
		_, err := s.try(script)
		require.NoError(t, err)
		s.exec("DEALLOCATE once")
	}
	s.has("SELECT * FROM api, report", "1||2")
}

func TestAScriptCannotDropState(t *testing.T) {
	s := newSite(t)
	s.exec("CREATE TYPE colour AS ENUM ('red'); CREATE TYPE size AS ENUM ('big')")
	script := "CREATE TYPE parcel AS (n int, s size);" + state("t", "id serial, c colour, b parcel")
	s.load(script)
	s.exec("INSERT INTO t VALUES (1, 'red', '(1,big)')")
	remake := func(name string) string {
		return "DROP TYPE public." + name + " CASCADE; CREATE TYPE public." + name + " AS ENUM ();"
	}
	require.Equal(t, load.CodeWouldLoseData, s.refuses(remake("colour")+script, "narugn_logic.t.c", "stored values"))
	s.refuses(remake("size")+script, "narugn_logic.parcel.s", "stored values")
	s.load("SELECT 1")
	s.refuses(remake("size"), "narugn_retired_2.parcel.s")
	s.refuses("DROP TABLE narugn_retired_2.t", "narugn_retired_2.t", "stored values")
	s.has("TABLE narugn_retired_2.t", "1|red|(1,big)")
}

func TestAnotherSessionsDropIsNotTheLoads(t *testing.T) {
	s := newSite(t)
	s.exec(usersObjects)
	user := s.connect()
	defer user.Close(t.Context())
	_, err := user.Exec(t.Context(), "BEGIN; SELECT pg_advisory_xact_lock(1)")
	require.NoError(t, err)
	dropped := make(chan error)
	go func() {
		_, err := user.Exec(t.Context(), `DO $$ BEGIN
			WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) LOOP PERFORM pg_sleep(0.01); END LOOP;
			DROP VIEW api; ALTER TABLE orders DROP note; END $$; COMMIT`)
		dropped <- err
	}()
	s.load("SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(1); DROP VIEW IF EXISTS public.api; LOCK orders")
	require.NoError(t, <-dropped)
}
