package migrations_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/golang-migrate/migrate/v4"
	_ "github.com/golang-migrate/migrate/v4/database/pgx/v5"
	_ "github.com/golang-migrate/migrate/v4/source/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// shop is a history of migrations, up and down. Each notes in the table runs that it has run, where it can.
var shop = [][2]string{
	{"CREATE TABLE runs (n int);\nINSERT INTO runs VALUES (1);", "DROP TABLE runs;"},
	{"CREATE TABLE orders (id serial PRIMARY KEY, total numeric);\nINSERT INTO runs VALUES (2);", "DROP TABLE orders;\nDELETE FROM runs WHERE n = 2;"},
	{"CREATE FUNCTION twice(n numeric) RETURNS numeric LANGUAGE plpgsql AS $$\nBEGIN\n  RETURN 2 * n;\nEND $$;", "DROP FUNCTION twice;"},
	{"CREATE INDEX CONCURRENTLY by_total ON orders (total);", "DROP INDEX CONCURRENTLY by_total;"},
	{"ALTER TABLE orders ADD note text DEFAULT 'a;b';\nINSERT INTO runs VALUES (5);", "ALTER TABLE orders DROP note;\nDELETE FROM runs WHERE n = 5;"},
	{"CREATE VIEW big AS SELECT id FROM orders WHERE total > 9;\nINSERT INTO runs VALUES (6);", "DROP VIEW big;\nDELETE FROM runs WHERE n = 6;"},
}

// tool is a migration tool.
type tool struct {
	name   string
	ledger string // reads what the tool has recorded
	// files gives the names and texts of one migration.
	files func(version int, up, down string) []string
	// up applies a folder as far as a version, and reports whether there was anything to do.
	up    func(t *testing.T, db *testgrid.Database, dir string, version int) bool
	locks bool
}

var gooseProgram = testgrid.Shared(func(t testing.TB) string {
	program := filepath.Join(testgrid.Dir(t), "goose")
	testgrid.GoBuild(t, filepath.Join("testdata", "goose"), program)
	return program
})

var tools = []tool{{
	name: "golang", ledger: `SELECT * FROM schema_migrations`, locks: true,
	files: func(version int, up, down string) []string {
		return []string{fmt.Sprintf("%06d_step.up.sql", version), up, fmt.Sprintf("%06d_step.down.sql", version), down}
	},
	up: func(t *testing.T, db *testgrid.Database, dir string, version int) bool {
		m, err := migrate.New("file://"+dir, strings.Replace(db.URL, "postgres://", "pgx5://", 1))
		require.NoError(t, err)
		defer m.Close()
		if err = m.Migrate(uint(version)); !errors.Is(err, migrate.ErrNoChange) {
			require.NoError(t, err)
		}
		return err == nil
	},
}, {
	name: "goose", ledger: `SELECT version_id, is_applied FROM goose_db_version ORDER BY id`, locks: true,
	files: func(version int, up, down string) []string {
		text := "-- +goose Up\n-- +goose StatementBegin\n" + up + "\n-- +goose StatementEnd\n\n-- +goose Down\n" + down + "\n"
		if strings.Contains(up, "CONCURRENTLY") {
			text = "-- +goose NO TRANSACTION\n" + text
		}
		return []string{fmt.Sprintf("%05d_step.sql", version), text}
	},
	up: func(t *testing.T, db *testgrid.Database, dir string, version int) bool {
		return testgrid.Run(t, exec.CommandContext(t.Context(), gooseProgram(t), db.URL, dir, strconv.Itoa(version))).OK(t) != "0\n"
	},
}, {
	name: "dbmate", ledger: `SELECT * FROM schema_migrations ORDER BY 1`,
	files: func(version int, up, down string) []string {
		option := map[bool]string{true: " transaction:false"}[strings.Contains(up, "CONCURRENTLY")]
		return []string{fmt.Sprintf("%03d_step.sql", version), "-- migrate:up" + option + "\n" + up + "\n\n-- migrate:down" + option + "\n" + down + "\n"}
	},
	up: likeDbmate,
}}

// likeDbmate is not dbmate, but runs the statements that it does: the ledger has each version as its file spells it.
func likeDbmate(t *testing.T, db *testgrid.Database, dir string, version int) (applied bool) {
	c := db.Caller(t, `CREATE TABLE IF NOT EXISTS public.schema_migrations (version varchar PRIMARY KEY)`)
	defer c.Close()
	for v := 1; v <= version; v++ {
		label := fmt.Sprintf("%03d", v)
		if len(c.Rows(`SELECT version FROM public.schema_migrations WHERE version = $1`, label)) > 0 {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, label+"_step.sql"))
		require.NoError(t, err)
		up, _, _ := strings.Cut(string(text), "-- migrate:down")
		if !strings.Contains(up, "transaction:false") {
			c.Exec("BEGIN")
		}
		c.Exec(up)
		c.Exec(`INSERT INTO public.schema_migrations (version) VALUES ($1)`, label)
		c.Exec("COMMIT")
		applied = true
	}
	return applied
}

func TestEachToolAndNarugnTakeTurns(t *testing.T) {
	t.Parallel()
	var names []string
	for _, tool := range tools {
		names = append(names, tool.name+"_turns", tool.name+"_narugn")
	}
	f := newFleet(t, names)
	for _, tool := range tools {
		t.Run(tool.name, func(t *testing.T) {
			dir := t.TempDir()
			for i, m := range shop {
				write(t, dir, tool.files(i+1, m[0], m[1])...)
			}
			alone, turns, narugn := f.CreateOwned(t, tool.name+"_alone"), f.tenant(t, tool.name+"_turns"), f.tenant(t, tool.name+"_narugn")
			both := "db=" + tool.name + "_*"
			require.True(t, tool.up(t, alone, dir, 6))
			want := schemaOf(t, alone)
			requireAlike := func(db *testgrid.Database) {
				t.Helper()
				assert.Equal(t, want, schemaOf(t, db))
				assert.Equal(t, alone.Rows(t, tool.ledger), db.Rows(t, tool.ledger))
				assert.Equal(t, []string{"1", "2", "5", "6"}, db.Rows(t, `SELECT n FROM runs ORDER BY n`))
				assert.False(t, tool.up(t, db, dir, 6), "the tool finds nothing left to do")
			}

			require.True(t, tool.up(t, turns, dir, 2))
			requireStatus(t, 0, f.migrate(t, "up", dir, "--to", "5", "--on", both), "5 | ok | 2")
			require.True(t, tool.up(t, turns, dir, 6))
			assert.Equal(t, fmt.Sprintf("%[1]s_narugn 5 ok, %[1]s_turns 6 ok", tool.name), versions(t, turns, "--on", both))
			f.migrate(t, "up", dir, "--on", both).OK(t)
			requireAlike(turns)
			requireAlike(narugn)

			f.migrate(t, "down", dir, "--to", "1", "--yes", "--on", "db="+turns.Name).OK(t)
			assert.Equal(t, []string{"1"}, turns.Rows(t, `SELECT n FROM runs`))
			require.True(t, tool.up(t, turns, dir, 6))
			requireAlike(turns)
			if !tool.locks {
				return
			}

			// Each in turn is in the middle of a migration when the other starts.
			turns.Exec(t, gateSQL)
			for version, first := range []string{7: "Narugn", 8: "the tool"} {
				if first == "" {
					continue
				}
				write(t, dir, tool.files(version, fmt.Sprintf("INSERT INTO runs VALUES (%d * gate(%[1]d));", version), "")...)
				var rollout *background
				if first == "Narugn" {
					rollout = start(t, turns, "migrate", "up", dir, "--on", "db="+turns.Name)
					awaitGate(t, turns, "runs")
				}
				applied := make(chan bool, 1)
				go func() {
					defer close(applied)
					applied <- tool.up(t, turns, dir, version)
				}()
				turns.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND application_name = ''
					AND (query LIKE '%advisory_lock%' OR wait_event = 'PgSleep')`, "1")
				if first != "Narugn" {
					turns.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'`, "1")
					rollout = start(t, turns, "migrate", "up", dir, "--on", "db="+turns.Name)
					awaitStatus(t, turns, "which is migrating it")
				}
				turns.Exec(t, `SELECT setval('gate', $1)`, version)
				requireStatus(t, 0, rollout.result())
				assert.Equal(t, first != "Narugn", <-applied)
			}
			assert.Equal(t, []string{"7", "8"}, turns.Rows(t, `SELECT n FROM runs WHERE n > 6 ORDER BY n`))
		})
	}
}

// awaitStatus waits until "migrate status" says something.
func awaitStatus(t *testing.T, on *testgrid.Database, text string) {
	t.Helper()
	testgrid.Eventually(t, func(context.Context) error {
		if result := on.Narugn(t, "migrate", "status"); !strings.Contains(strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), text) {
			return fmt.Errorf("the status lacks %q:\n%s%s", text, result.Stdout, result.Stderr)
		}
		return nil
	})
}
