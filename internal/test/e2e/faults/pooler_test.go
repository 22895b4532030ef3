package faults_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// bounced starts PgBouncer in front of a database, and returns the database as reached through it.
func bounced(t *testing.T, db *testgrid.Database, mode string, settings ...string) *testgrid.Database {
	dir, address := testgrid.Dir(t), testgrid.FreeAddress(t)
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	config := filepath.Join(dir, "pgbouncer.ini")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%d user=postgres password=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = %s
default_pool_size = 2
%s
`, db.Server.Port(), db.Server.Password(), host, port, mode, strings.Join(settings, "\n")), 0o600))

	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer" // not on an ordinary user's PATH
	}
	cmd := exec.CommandContext(t.Context(), program, config)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user", "nobody")
	}
	_, err = daemon.Start(cmd, filepath.Join(dir, "pgbouncer.log"))
	require.NoError(t, err, "this test needs PgBouncer")
	through := &testgrid.Database{Name: db.Name, Server: db.Server, URL: fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable&default_query_exec_mode=exec", address, db.Name)}
	testgrid.Eventually(t, func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, through.URL)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	return through
}

func TestCallersBehindPgBouncerGetTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	through := bounced(t, pair(t).Cell(1, 1).Database, "transaction")
	var callers errgroup.Group
	for i := range 8 {
		conn := through.Connect(t)
		callers.Go(func() error {
			for round := range 10 {
				if err := takeTurn(t.Context(), conn, strconv.Itoa(100*i+round), round%3 == 0); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, callers.Wait())
}

// takeTurn makes a call with its own mark, perhaps after one that leaves its backend in mid-answer.
func takeTurn(ctx context.Context, conn *pgx.Conn, mark string, abandonOne bool) error {
	if abandonOne {
		_, err := conn.Exec(ctx, `SET LOCAL statement_timeout = '30ms'; SET LOCAL narugn.partial = on;
			SELECT * FROM query('SELECT ''stale'' FROM pg_sleep(600)') AS t(c cds, mark text)`)
		if err == nil {
			return fmt.Errorf("the call before %s outlived its timeout", mark)
		}
	}
	var marks string
	err := conn.QueryRow(ctx, `SELECT string_agg(mark, ' ') FROM query('SELECT $1', params => ARRAY[$1]) AS t(c cds, mark text)`, mark).Scan(&marks)
	if err == nil && marks != mark+" "+mark {
		err = fmt.Errorf("call %s got %q", mark, marks)
	}
	return err
}

func TestAProcessBehindPgBouncerSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	db := pair(t).Postgres.CreateDatabase(t, "pooled", "")
	const lenient = "ignore_startup_parameters = options"
	for _, through := range []*testgrid.Database{bounced(t, db, "session"), bounced(t, db, "session", lenient), bounced(t, db, "transaction", lenient)} {
		process := testgrid.NewProcess(t, testgrid.SecretFile(t), through)
		process.Start(t)
		assert.Equal(t, 1, process.Wait(t))
		assert.Contains(t, process.Log(t), "connection pooler")
		assert.Contains(t, process.Log(t), "straight at PostgreSQL")
	}
	assert.Equal(t, []string{""}, db.Rows(t, `SELECT to_regnamespace('narugn')`))
}
