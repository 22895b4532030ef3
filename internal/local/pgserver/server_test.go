package pgserver_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/freeport"
	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestOnlyLoopbackAndPasswords(t *testing.T) {
	t.Parallel()
	db := testgrid.NewDatabase(t)
	require.Equal(t, []string{"127.0.0.1"}, db.Rows(t, "SHOW listen_addresses"))
	require.Equal(t, []string{"scram-sha-256"}, db.Rows(t, "SELECT DISTINCT auth_method FROM pg_hba_file_rules"))
	require.Equal(t, []string{"É"}, db.Rows(t, "SELECT upper('é')"))
	for _, url := range []string{db.URL, db.Server.SocketURL(db.Name)} {
		_, err := pgx.Connect(t.Context(), strings.Replace(url, db.Server.Password(), "wrong", 1))
		require.Equal(t, "28P01", testgrid.PgError(t, err).Code)
	}
}

func TestAwkwardFolder(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testgrid.Dir(t), "a b,c'é"+strings.Repeat("-long", 30))
	server, err := pgserver.Open(pgserver.Config{Dir: dir, Settings: map[string]string{"fsync": "off"}})
	require.NoError(t, err)
	require.NoError(t, server.Start(t.Context()))
	require.Equal(t, []string{"1"}, testgrid.Rows(t, testgrid.Connect(t, server.SocketURL("postgres")), "SELECT 1"))
}

func TestComesBack(t *testing.T) {
	t.Parallel()
	server := testgrid.NewServer(t, nil)
	db := server.Database("postgres")
	db.Exec(t, "CREATE TABLE kept AS SELECT 42")
	requireKept := func(t *testing.T) {
		require.Equal(t, []string{"42"}, server.Database("postgres").Rows(t, "TABLE kept"))
	}

	for name, mode := range map[string]pgserver.Mode{"fast": pgserver.Fast, "immediate": pgserver.Immediate, "kill": pgserver.Kill} {
		t.Run("on the same port after "+name, func(t *testing.T) {
			pid, port := server.PID(), server.Port()
			require.NoError(t, server.Restart(t.Context(), mode))
			require.NotEqual(t, pid, server.PID())
			require.Equal(t, port, server.Port())
			requireKept(t)
		})
	}

	t.Run("not at all while it runs", func(t *testing.T) {
		pid := server.PID()
		require.NoError(t, server.Start(t.Context()))
		require.Equal(t, pid, server.PID())
	})

	t.Run("past a backend that outlived its postmaster", func(t *testing.T) {
		pid := int(db.Connect(t).PgConn().PID())
		require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
		require.NoError(t, daemon.Process{PID: server.PID(), Mark: "postgres"}.Stop(t.Context(), syscall.SIGKILL))
		require.NoError(t, server.Start(t.Context()))
		require.False(t, daemon.Process{PID: pid, Mark: "postgres"}.Running())
		requireKept(t)
	})

	t.Run("sparing a process that has its old pid", func(t *testing.T) {
		pidFile := filepath.Join(server.DataDir(), "postmaster.pid")
		stale, err := os.ReadFile(pidFile)
		require.NoError(t, err)
		pid := server.PID()
		require.NoError(t, server.Stop(t.Context(), pgserver.Kill))
		bystander := exec.CommandContext(t.Context(), "sleep", "600")
		require.NoError(t, bystander.Start())
		stale = fmt.Append(nil, bystander.Process.Pid, strings.TrimPrefix(string(stale), strconv.Itoa(pid)))
		require.NoError(t, os.WriteFile(pidFile, stale, 0o600))

		require.NoError(t, server.Restart(t.Context(), pgserver.Fast))
		require.True(t, daemon.Process{PID: bystander.Process.Pid, Mark: "sleep"}.Running())
		requireKept(t)
	})

	t.Run("on another port when its own is taken", func(t *testing.T) {
		port := server.Port()
		require.NoError(t, server.Stop(t.Context(), pgserver.Fast))
		squatter, err := net.Listen("tcp", freeport.Address(port))
		require.NoError(t, err)
		defer squatter.Close()
		require.NoError(t, server.Start(t.Context()))
		require.NotEqual(t, port, server.Port())
		requireKept(t)
	})
}

func TestFailedStartQuotesTheLog(t *testing.T) {
	t.Parallel()
	server, err := pgserver.Open(pgserver.Config{Dir: testgrid.Dir(t), Settings: map[string]string{"fsync": "off", "work_mem": "plenty"}})
	require.NoError(t, err)
	require.ErrorContains(t, server.Start(t.Context()), `invalid value for parameter "work_mem"`)
}
