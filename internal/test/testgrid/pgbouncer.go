package testgrid

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/daemon"
)

// Bounced starts PgBouncer in front of a database, and returns the database as reached through it.
func Bounced(t testing.TB, db *Database, mode string, settings ...string) *Database {
	dir, address := Dir(t), FreeAddress(t)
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
	through := &Database{Name: db.Name, Server: db.Server, URL: fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable&default_query_exec_mode=exec", address, db.Name)}
	Eventually(t, func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, through.URL)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	return through
}
