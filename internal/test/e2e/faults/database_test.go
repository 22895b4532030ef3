package faults_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
)

func TestACellOutlivesItsDatabase(t *testing.T) {
	s := newScene(t)
	pid, logged := s.z.PID(), s.z.Log(t)
	recovers := func() {
		t.Helper()
		s.WaitUp(t)
		for _, call := range everyKindOfCall {
			assert.Equal(t, "9", s.z.Caller(t).Row(`SELECT count(*) FROM `+call), call)
		}
	}
	for _, mode := range []pgserver.Mode{pgserver.Fast, pgserver.Immediate} {
		require.NoError(t, s.z.Server.Restart(t.Context(), mode))
		recovers()
	}

	stopDatabase(t, s.z, pgserver.Fast)
	require.NoError(t, os.WriteFile(filepath.Join(s.z.Server.DataDir(), "standby.signal"), nil, 0o666))
	require.NoError(t, os.Chmod(filepath.Join(s.z.Server.DataDir(), "standby.signal"), 0o666))
	require.NoError(t, s.z.Server.Start(t.Context()))
	s.a.WaitRows(t, `SELECT problem FROM cells WHERE state = 'down'`, "its database is a standby")
	assert.Contains(t, failure(t, s.a.Caller(t).Begin(`SELECT query_json('SELECT')`)), "cell (3,3) narugn_cell_3_3: its database is a standby")
	assert.Equal(t, "(3,3)", named(failure(t, s.z.Caller(t).Begin(`SELECT execute_sync('ping')`))))
	s.z.Exec(t, `SELECT pg_promote(false)`)
	recovers()

	assert.True(t, s.z.Running() && s.z.PID() == pid)
	logged = strings.TrimPrefix(s.z.Log(t), logged)
	assert.Less(t, strings.Count(logged, "\n")-strings.Count(logged, "msg=change "), 20, logged)
}

func TestAFrozenDatabaseIsNoticed(t *testing.T) {
	s := newScene(t)
	a, watcher := s.a.Caller(t, `SELECT query_json('SELECT')`), s.z.Caller(t)
	var pids []int
	require.NoError(t, watcher.Conn.QueryRow(t.Context(), `SELECT array_agg(pid) FROM pg_stat_activity`).Scan(&pids))
	pids = append(pids, s.z.Server.PID())
	signal := func(signal syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal) // a backend may have ended meanwhile
		}
	}
	signal(syscall.SIGSTOP)
	defer signal(syscall.SIGCONT)
	began := time.Now()
	ping, query := s.a.Caller(t).Begin(`SELECT execute_sync('ping')`), a.Begin(`SELECT query_json('SELECT')`)
	assert.Equal(t, "(3,3)", named(failure(t, ping)))
	assert.Equal(t, "(3,3)", named(failure(t, query)))
	assert.Less(t, time.Since(began), 5*time.Second+slack)
}

func TestALockWaitEndsWithNoTimeoutSet(t *testing.T) {
	t.Parallel()
	a := pair(t).Cell(1, 1).Caller(t, `SELECT exec('CREATE TABLE locked ()')`, `BEGIN`, `LOCK locked`)
	began := time.Now()
	err := a.Fails("55P03", `SELECT query_json('TABLE locked')`)
	assert.WithinRange(t, time.Now(), began.Add(10*time.Second), began.Add(10*time.Second+slack))
	assert.Equal(t, "(1,1)", named(err.Message))
	assert.Contains(t, err.Hint, "caller's own transaction")
}
